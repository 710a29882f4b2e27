trireme_layer(report USES base device comm)

# The page's style and script are files of their own, and become string literals here.
foreach(name style.css charts.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  file(READ page/${name} text)
  file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
target_include_directories(trireme_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

# `cmake --install`, and a Debian package from `cpack`. The program finds its modules at ../lib, so the tree can move.

install(TARGETS trireme DESTINATION bin COMPONENT core)
set_target_properties(trireme PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# Arrow and CUDA do not come from Debian, so a package could not say what their modules depend on.
foreach(module mpi:core parquet:extras cuda:extras)
  string(REGEX MATCH "(.*):(.*)" ignored ${module})
  set(target trireme-${CMAKE_MATCH_1})
  if(NOT TARGET ${target})
    continue()
  endif()
  install(TARGETS ${target} DESTINATION lib COMPONENT ${CMAKE_MATCH_2})
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH "$<TARGET_PROPERTY:${target},BUILD_RPATH>")
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()

# pip puts NVIDIA's wheels beside this one. CUDA 13's share a folder, and CUDA 12's have one each.
if(SKBUILD AND TARGET trireme-cuda)
  set(wheels cu13 cuda_runtime cublas cuda_nvrtc cudnn nccl)
  list(TRANSFORM wheels REPLACE ".+" "$ORIGIN/../../nvidia/\\0/lib")
  set_property(TARGET trireme-cuda APPEND PROPERTY INSTALL_RPATH ${wheels})
endif()

# The program describes itself, when it is installed, from the definitions that it parses by.
function(install_description format file)
  cmake_path(GET file PARENT_PATH folder)
  set(made ${PROJECT_BINARY_DIR}/described/${file})
  install(CODE "file(MAKE_DIRECTORY \"${PROJECT_BINARY_DIR}/described/${folder}\")
                execute_process(COMMAND \"$<TARGET_FILE:trireme>\" describe ${format} OUTPUT_FILE \"${made}\"
                                COMMAND_ERROR_IS_FATAL ANY)" COMPONENT core)
  install(FILES ${made} DESTINATION share/${folder} COMPONENT core)
endfunction()
install_description(bash bash-completion/completions/trireme)
install_description(zsh zsh/vendor-completions/_trireme)
install_description(fish fish/vendor_completions.d/trireme.fish)
install_description(man man/man1/trireme.1)
install_description(schema trireme/job.schema.json)

install(DIRECTORY examples DESTINATION share/trireme USE_SOURCE_PERMISSIONS COMPONENT core PATTERN runs EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/trireme COMPONENT core)
install(FILES README.md DESTINATION share/doc/trireme COMPONENT core)
install(FILES LICENSE DESTINATION share/doc/trireme RENAME copyright COMPONENT core)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Trireme project")
set(CPACK_PACKAGE_DESCRIPTION "Trireme trains and fine-tunes language models from one program, on one CPU or many.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL core)
set(CPACK_DEBIAN_CORE_PACKAGE_NAME trireme)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What no library's name shows: the certificates for downloads, and the launcher behind --ranks.
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
if(TARGET trireme-mpi)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", openmpi-bin")
endif()
include(CPack)

# Each folder of src/ is a library that may use only the folders before it in this list.
set(TRIREME_LAYERS base device comm store text data model optim parallel job import step plan diagnose report
                   supervise export generate embed train cli)

macro(trireme_add_layers)
  foreach(layer IN LISTS TRIREME_LAYERS)
    add_subdirectory(src/${layer})
  endforeach()
endmacro()

# trireme_layer(NAME [USES layers...] [PUBLIC libraries...] [PRIVATE libraries...] [EXCEPT regex])
#
# The library is every .cpp file under the folder, but for those that match EXCEPT.
# src/ is on nobody's include path. A layer publishes a folder that holds one link, to itself, so that
# `#include "data/sample.h"` compiles only in targets that use `data`.
function(trireme_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT" "USES;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()

  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)

  add_library(trireme_${name} STATIC ${sources})
  # The files are small, and most of their time would go into parsing the same headers. So a name in an anonymous
  # namespace must be unique in its layer. scripts/lint takes each file alone, which finds a missing include.
  set_target_properties(trireme_${name} PROPERTIES UNITY_BUILD ${TRIREME_UNITY} UNITY_BUILD_BATCH_SIZE 12)
  target_include_directories(trireme_${name} PUBLIC ${include_root})
  target_link_libraries(trireme_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  list(FIND TRIREME_LAYERS ${name} own_position)
  foreach(used IN LISTS arg_USES)
    list(FIND TRIREME_LAYERS ${used} used_position)
    if(used_position EQUAL -1 OR used_position GREATER_EQUAL own_position)
      message(FATAL_ERROR "Layer ${name} may not use ${used}: the order is ${TRIREME_LAYERS}")
    endif()
    target_link_libraries(trireme_${name} PUBLIC trireme_${used})
  endforeach()
endfunction()

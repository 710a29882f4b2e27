# Each folder of src/ is a library that may use only the folders before it in this list.
set(TRIREME_LAYERS base device comm store text data model optim parallel job step plan train cli)

macro(trireme_add_layers)
  foreach(layer IN LISTS TRIREME_LAYERS)
    add_subdirectory(src/${layer})
  endforeach()
endmacro()

# trireme_layer(NAME SOURCES files... [USES layers...] [PUBLIC libraries...] [PRIVATE libraries...])
#
# src/ is on nobody's include path. A layer publishes a folder that holds one link, to itself, so that
# `#include "data/sample.h"` compiles only in targets that use `data`.
function(trireme_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PUBLIC;PRIVATE")

  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)

  add_library(trireme_${name} STATIC ${arg_SOURCES})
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

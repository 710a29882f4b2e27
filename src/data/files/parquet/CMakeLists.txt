# Parquet and Arrow files are read and written by a module, so that the program runs where Apache Arrow is not installed.
# Arrow is the one that scripts/setup put in the cache, unless CMake is given a prefix, as in a conda environment.

if("$ENV{TRIREME_PARQUET}" STREQUAL "off")
  return()
endif()

if(NOT "$ENV{TRIREME_CACHE}" STREQUAL "")
  set(cache $ENV{TRIREME_CACHE})
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache $ENV{XDG_CACHE_HOME}/trireme)
else()
  set(cache $ENV{HOME}/.cache/trireme)
endif()
file(GLOB wheel ${cache}/arrow/lib/python3*/site-packages/pyarrow)

find_path(arrow_headers parquet/arrow/reader.h HINTS ${wheel}/include NO_CACHE)
if(wheel AND arrow_headers STREQUAL "${wheel}/include/" OR arrow_headers STREQUAL "${wheel}/include")
  file(GLOB arrow_library ${wheel}/libarrow.so.*)
  file(GLOB parquet_library ${wheel}/libparquet.so.*)
else()
  find_library(arrow_library arrow NO_CACHE)
  find_library(parquet_library parquet NO_CACHE)
endif()
if(NOT arrow_headers OR NOT arrow_library OR NOT parquet_library)
  message(NOTICE "No Apache Arrow was found: this build will not read Parquet or Arrow files")
  return()
endif()

add_library(trireme-parquet MODULE module.cpp)
target_include_directories(trireme-parquet SYSTEM PRIVATE ${arrow_headers})
target_link_libraries(trireme-parquet PRIVATE ${parquet_library} ${arrow_library})
set_target_properties(trireme-parquet PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
add_dependencies(trireme_data trireme-parquet)

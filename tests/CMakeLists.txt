find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_subdirectory(support)

# A real S3 server, which scripts/setup installs.
find_program(WEED weed HINTS $ENV{TRIREME_CACHE} $ENV{HOME}/.cache/trireme PATH_SUFFIXES seaweedfs/bin)
add_library(test_s3 STATIC support/s3_server.cpp)
target_link_libraries(test_s3 PUBLIC test_support trireme_store)
target_compile_definitions(test_s3 PRIVATE WEED="$<$<BOOL:${WEED}>:${WEED}>")

# Runs the real program.
add_library(test_program STATIC cli/program.cpp)
target_link_libraries(test_program PUBLIC test_support trireme_comm)
target_compile_definitions(test_program PRIVATE PROGRAM="$<TARGET_FILE:trireme>")
target_compile_options(test_program PRIVATE -O0)
add_dependencies(test_program trireme)

# trireme_test(NAME [THREADS count] [LIBRARIES targets...] [EXCEPT regex] [TOGETHER suites...]) builds NAME_test, for the layer NAME, from the
# folder's files. Each test is a process, but for the suites of TOGETHER, whose many cases take less time than a start.
function(trireme_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT;THREADS" "LIBRARIES;TOGETHER")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE $<TARGET_NAME_IF_EXISTS:trireme_${name}> test_support GTest::gmock_main ${arg_LIBRARIES})
  # Test code is not what is being timed, and optimising GoogleTest's macros is most of its build time.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  set(properties ENVIRONMENT RC_PARAMS=seed=17)
  if(arg_THREADS)
    list(APPEND properties ENVIRONMENT_MODIFICATION OMP_NUM_THREADS=set:${arg_THREADS})
  endif()
  set(others "-None")
  foreach(suite IN LISTS arg_TOGETHER)
    add_test(NAME ${suite} COMMAND ${name}_test --gtest_filter=${suite}.* --gtest_brief=1)
    set_tests_properties(${suite} PROPERTIES ${properties})
    string(APPEND others ":${suite}.*")
  endforeach()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES TEST_FILTER ${others}
                       PROPERTIES ${properties})
endfunction()

# These are tested through the program, in cli/.
list(REMOVE_ITEM TRIREME_LAYERS plan report export generate embed)
foreach(layer IN LISTS TRIREME_LAYERS)
  add_subdirectory(${layer})
endforeach()
add_subdirectory(fuzz)

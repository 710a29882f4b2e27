find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_subdirectory(support)

# trireme_test(NAME SOURCES files... [LIBRARIES targets...]) builds NAME_test, which tests the layer NAME.
function(trireme_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE trireme_${name} test_support GTest::gmock_main ${arg_LIBRARIES})
  # Test code is not what is being timed, and optimising GoogleTest's macros is most of its build time.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES ENVIRONMENT "RC_PARAMS=seed=17")
endfunction()

# plan and train are tested through the program, in cli/.
list(REMOVE_ITEM TRIREME_LAYERS plan train)
foreach(layer IN LISTS TRIREME_LAYERS)
  add_subdirectory(${layer})
endforeach()

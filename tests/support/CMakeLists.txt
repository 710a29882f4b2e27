add_library(test_support STATIC fixtures.cpp)
target_include_directories(test_support PUBLIC ..)
target_link_libraries(test_support PUBLIC trireme_base GTest::gmock)
set_source_files_properties(fixtures.cpp PROPERTIES COMPILE_DEFINITIONS GOLDEN_FOLDER="${PROJECT_SOURCE_DIR}/tests/golden")

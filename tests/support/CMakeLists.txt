add_library(test_support STATIC fixtures.cpp)
target_include_directories(test_support PUBLIC ..)
target_link_libraries(test_support PUBLIC trireme_base GTest::gmock)
set_source_files_properties(fixtures.cpp PROPERTIES COMPILE_DEFINITIONS GOLDEN_FOLDER="${PROJECT_SOURCE_DIR}/tests/golden")

# Ranks as threads, and a device that behaves like an accelerator.
add_library(test_doubles STATIC lazy_queues.cpp opaque_collectives.cpp opaque_device.cpp thread_ranks.cpp)
target_link_libraries(test_doubles PUBLIC test_support trireme_comm trireme_device Threads::Threads)

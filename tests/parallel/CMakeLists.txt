trireme_test(parallel SOURCES layout_test.cpp pipeline_schedule_test.cpp)

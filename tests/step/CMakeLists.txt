trireme_test(step SOURCES layouts_test.cpp oracle_test.cpp rig.cpp update_test.cpp LIBRARIES test_doubles trireme_plan)

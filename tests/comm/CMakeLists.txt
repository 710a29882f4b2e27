trireme_test(comm SOURCES collectives_test.cpp LIBRARIES test_doubles)

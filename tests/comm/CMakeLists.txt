trireme_test(comm LIBRARIES test_doubles)

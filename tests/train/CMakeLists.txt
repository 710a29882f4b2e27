trireme_test(train LIBRARIES test_doubles)

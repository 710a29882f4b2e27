trireme_test(supervise LIBRARIES test_doubles)

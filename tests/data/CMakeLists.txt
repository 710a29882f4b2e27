trireme_test(data LIBRARIES rapidcheck)

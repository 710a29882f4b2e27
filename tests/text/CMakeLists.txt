trireme_test(text LIBRARIES rapidcheck)

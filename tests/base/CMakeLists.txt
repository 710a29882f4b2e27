trireme_test(base)

trireme_test(parallel)

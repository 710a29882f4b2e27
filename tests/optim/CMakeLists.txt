trireme_test(optim)

trireme_test(model)

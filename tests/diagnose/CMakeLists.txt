trireme_test(diagnose)

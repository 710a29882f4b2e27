trireme_test(optim SOURCES optim_test.cpp)

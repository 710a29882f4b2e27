trireme_test(data SOURCES batches_test.cpp reader_test.cpp LIBRARIES rapidcheck)

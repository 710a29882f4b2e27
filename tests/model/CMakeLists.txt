trireme_test(model SOURCES model_files_test.cpp)

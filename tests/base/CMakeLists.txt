trireme_test(base SOURCES files_test.cpp machine_test.cpp numbers_test.cpp wording_test.cpp)

trireme_test(store SOURCES safetensors_test.cpp weight_files_test.cpp)

trireme_test(cli SOURCES commands_test.cpp plan_test.cpp program.cpp ranks_test.cpp train_test.cpp)
add_dependencies(cli_test trireme)
set_source_files_properties(program.cpp PROPERTIES COMPILE_DEFINITIONS PROGRAM="$<TARGET_FILE:trireme>")

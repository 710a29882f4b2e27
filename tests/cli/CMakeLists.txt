trireme_test(cli LIBRARIES test_doubles test_s3)
add_dependencies(cli_test trireme)
set_source_files_properties(program.cpp PROPERTIES COMPILE_DEFINITIONS PROGRAM="$<TARGET_FILE:trireme>")

trireme_test(data LIBRARIES rapidcheck Threads::Threads)
if(TARGET trireme-parquet)
  set_source_files_properties(files_test.cpp PROPERTIES COMPILE_DEFINITIONS PARQUET_MODULE="$<TARGET_FILE:trireme-parquet>")
endif()

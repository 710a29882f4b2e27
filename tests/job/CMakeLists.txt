trireme_test(job SOURCES job_file_test.cpp)
target_compile_definitions(job_test PRIVATE JOB_FILE_PAGE="${PROJECT_SOURCE_DIR}/docs/job-file.md")

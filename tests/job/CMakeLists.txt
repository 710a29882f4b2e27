trireme_test(job)
target_compile_definitions(job_test PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")

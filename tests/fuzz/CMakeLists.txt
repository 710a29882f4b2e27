# libfuzzer/ is a project of its own, which scripts/fuzz builds with Clang.
trireme_test(fuzz LIBRARIES trireme_train EXCEPT "^libfuzzer/")
set_source_files_properties(targets/samples.cpp PROPERTIES COMPILE_DEFINITIONS GOLDEN_FOLDER="${PROJECT_SOURCE_DIR}/tests/golden")

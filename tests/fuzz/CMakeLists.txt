# libfuzzer/ is a project of its own, which scripts/fuzz builds with Clang.
trireme_test(fuzz LIBRARIES trireme_train EXCEPT "^libfuzzer/")

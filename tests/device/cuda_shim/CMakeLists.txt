# The CUDA kernels' own source, compiled as C++ behind shim.h, so it needs no toolkit. The sanitizers are always on.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels/*.cu)
add_executable(cuda_kernels_test ${kernels} fibres.cpp kernels_test.cpp warp.cpp)
target_include_directories(cuda_kernels_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cuda_kernels_test PRIVATE trireme_device GTest::gtest_main)
target_link_options(cuda_kernels_test PRIVATE -fsanitize=address,alignment)
set_target_properties(cuda_kernels_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

set(sanitize -g1 -fsanitize=address,alignment -fno-sanitize-recover=all)
set(shim -include ${CMAKE_CURRENT_SOURCE_DIR}/shim.h -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-O1;${sanitize};${shim}")
set_source_files_properties(kernels_test.cpp PROPERTIES COMPILE_OPTIONS "-O0;${sanitize};-Wno-unknown-pragmas")
# The address sanitizer would take a switch between fibres for an exception. These two check their own accesses.
set_source_files_properties(fibres.cpp warp.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

# One process for all cases, since a sanitized one is slow to start.
add_test(NAME CudaKernels.OnTheHost COMMAND cuda_kernels_test --gtest_brief=1)

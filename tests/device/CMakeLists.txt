add_library(op_table STATIC op_bench.cpp op_outcome.cpp op_table.cpp)
target_include_directories(op_table PUBLIC ..)
target_link_libraries(op_table PUBLIC trireme_device)

trireme_test(device LIBRARIES op_table PkgConfig::highway EXCEPT "^(op_|cuda_shim/)")

# oneDNN reads its limit once per process, so the path of machines without bf16 units is a run of its own.
add_test(NAME Ops.WithOneDnnHeldToAvx2 COMMAND device_test --gtest_filter=*CpuMatchesReference*)
set_tests_properties(Ops.WithOneDnnHeldToAvx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)

find_package(benchmark REQUIRED)
add_executable(trireme-kernels ${PROJECT_SOURCE_DIR}/bench/kernels.cpp)
target_link_libraries(trireme-kernels PRIVATE op_table benchmark::benchmark)

add_subdirectory(cuda_shim)

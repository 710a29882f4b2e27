trireme_test(device LIBRARIES PkgConfig::highway EXCEPT "^(cuda_|nvml/stand_in)" TOGETHER Table/Ops)

# oneDNN reads its limit once per process, so the path of machines without bf16 units is a run of its own.
add_test(NAME Ops.WithOneDnnHeldToAvx2 COMMAND device_test --gtest_filter=*CpuMatchesReference*:CpuMatmul.*)
set_tests_properties(Ops.WithOneDnnHeldToAvx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)

# Each has the real library's file name, in a folder of its own that can go on LD_LIBRARY_PATH.
set(stand_ins ${PROJECT_BINARY_DIR}/tests/lib)
foreach(driver IN ITEMS current old)
  add_library(nvml_${driver} MODULE nvml/stand_in.cpp)
  set_target_properties(nvml_${driver} PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                                                  LIBRARY_OUTPUT_DIRECTORY ${stand_ins}/nvml_${driver})
  add_dependencies(device_test nvml_${driver})
endforeach()
target_compile_definitions(nvml_old PRIVATE OLD_DRIVER)
set_source_files_properties(nvml/nvml_test.cpp PROPERTIES COMPILE_DEFINITIONS STAND_INS="${stand_ins}")

find_package(benchmark REQUIRED)
add_executable(trireme-kernels ${PROJECT_SOURCE_DIR}/bench/kernels.cpp)
target_link_libraries(trireme-kernels PRIVATE trireme_device benchmark::benchmark)

add_subdirectory(cuda_shim)
add_subdirectory(cuda_simulator)

trireme_test(cli LIBRARIES test_doubles test_program test_s3 PkgConfig::hdf5 EXCEPT "^program")

set(simulated_module "")
if(TARGET trireme-cuda-simulated)
  set(simulated_module $<TARGET_FILE:trireme-cuda-simulated>)
  add_dependencies(cli_test trireme-cuda-simulated)
endif()
set_source_files_properties(gpu_test.cpp gpu_objectives_test.cpp PROPERTIES
  COMPILE_DEFINITIONS SIMULATED_MODULE="${simulated_module}")

set(simulated_nccl "")
if(TARGET simulated_nccl)
  set(simulated_nccl $<TARGET_FILE:simulated_nccl>)
  add_dependencies(cli_test simulated_nccl trireme-and-modules)
endif()
set_source_files_properties(gpu_ranks_test.cpp gpu_check_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "SIMULATED_MODULE=\"${simulated_module}\";SIMULATED_NCCL=\"${simulated_nccl}\"")
set_property(SOURCE gpu_check_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS SCRIPT="${PROJECT_SOURCE_DIR}/scripts/gpu-check")

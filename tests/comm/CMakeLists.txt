trireme_test(comm LIBRARIES test_doubles trireme_parallel EXCEPT "^simulated_nccl")

# For TRIREME_NCCL_LIBRARY, beside the simulated GPU.
if(TARGET simulated_cudart AND NCCL_INCLUDE_DIR)
  add_library(simulated_nccl MODULE simulated_nccl.cpp)
  target_include_directories(simulated_nccl PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(simulated_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(simulated_nccl PRIVATE simulated_cudart)
  set_target_properties(simulated_nccl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
endif()

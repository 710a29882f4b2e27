set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

add_library(old_cuda_module MODULE old_module.cpp)

add_executable(cuda_device_test shapes_test.cpp)
target_link_libraries(cuda_device_test PRIVATE trireme_device test_support GTest::gtest_main)
target_compile_options(cuda_device_test PRIVATE -O0)
target_compile_definitions(cuda_device_test PRIVATE OLD_MODULE="$<TARGET_FILE:old_cuda_module>")
set_target_properties(cuda_device_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(cuda_device_test old_cuda_module)
add_test(NAME CudaDevice.WithoutAGpu COMMAND cuda_device_test --gtest_brief=1)

if(NOT TRIREME_HAS_CUDA)
  return()
endif()

# tests/lib/trireme-cuda-simulated.so, for TRIREME_CUDA_MODULE; see simulator.h. It needs the toolkit's headers.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(shim ${CMAKE_CURRENT_SOURCE_DIR}/../cuda_shim)

add_library(simulated_cudart SHARED devices.cpp streams.cpp)
target_include_directories(simulated_cudart PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(simulated_cudart SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(simulated_cudart PUBLIC Threads::Threads)

# It has the real library's name, and is found by that.
add_library(simulated_cublas SHARED cublas.cpp)
target_include_directories(simulated_cublas PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(simulated_cublas PUBLIC simulated_cudart)
set_target_properties(simulated_cublas PROPERTIES OUTPUT_NAME cublasLt SOVERSION ${CUDAToolkit_VERSION_MAJOR})

# The shim's own test has these with the sanitizers, which the program could not load. They are linted there.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels/*.cu)
add_library(simulated_kernels OBJECT ${kernels} ${shim}/fibres.cpp ${shim}/warp.cpp)
target_include_directories(simulated_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(simulated_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "-O1;-include;${shim}/shim.h;-fno-strict-aliasing;-Wno-unknown-pragmas")

add_library(trireme-cuda-simulated MODULE cudnn.cpp kernel_launch.cpp)
target_link_libraries(trireme-cuda-simulated PRIVATE trireme_cuda_host simulated_kernels simulated_cudart)
# Its own folder must come before LD_LIBRARY_PATH, which may lead to the real cuBLASLt.
target_link_options(trireme-cuda-simulated PRIVATE LINKER:--disable-new-dtags,--no-undefined)
set_target_properties(trireme-cuda-simulated PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
add_dependencies(trireme-cuda-simulated simulated_cublas)

target_sources(cuda_device_test PRIVATE simulated_test.cpp)
target_link_libraries(cuda_device_test PRIVATE simulated_cublas)
target_link_options(cuda_device_test PRIVATE LINKER:--disable-new-dtags)
target_compile_definitions(cuda_device_test PRIVATE SIMULATED_MODULE="$<TARGET_FILE:trireme-cuda-simulated>"
                                                    STAND_IN_RUNTIME="$<TARGET_FILE:simulated_cudart>")
add_dependencies(cuda_device_test trireme-cuda-simulated)

add_library(idle_driver SHARED idle_driver.cpp)
set_target_properties(idle_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/idle_driver)

# A program of its own, since the other has loaded a stand-in under cuBLASLt's name.
add_executable(cuda_module_test real_module_test.cpp)
target_link_libraries(cuda_module_test PRIVATE trireme_device test_support GTest::gtest_main)
target_compile_options(cuda_module_test PRIVATE -O0)
target_compile_definitions(cuda_module_test PRIVATE REAL_MODULE="$<TARGET_FILE:trireme-cuda>"
                                                    IDLE_DRIVER="$<TARGET_FILE:idle_driver>")
set_target_properties(cuda_module_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(cuda_module_test trireme-cuda idle_driver)
gtest_discover_tests(cuda_module_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

cmake_minimum_required(VERSION 3.25)
project(trireme VERSION 0.1.0 DESCRIPTION "A native trainer for language models" LANGUAGES C CXX)

option(TRIREME_TESTS "Build the tests and the kernel benchmark" ON)
option(TRIREME_WERROR "Treat compiler warnings as errors" OFF)
option(TRIREME_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(TRIREME_UNITY "Compile a layer's files several at a time, which makes a cold build much faster" ON)
set(TRIREME_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for wherever there is a toolkit")
set(TRIREME_CUDA_ARCHITECTURES "80;89;90;100" CACHE STRING "GPUs to compile for, as far as the toolkit knows them")

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Layers.cmake)

trireme_add_layers()

# The CUDA module takes minutes to build, so nothing but this and `all` depends on it.
add_custom_target(trireme-and-modules)
add_dependencies(trireme-and-modules trireme)
if(TARGET trireme-cuda)
  add_executable(trireme-gpu-probe bench/gpu/probe.cpp)
  target_link_libraries(trireme-gpu-probe PRIVATE trireme_diagnose nlohmann_json::nlohmann_json)
  add_dependencies(trireme-and-modules trireme-cuda trireme-gpu-probe)
endif()

include(cmake/Install.cmake)

if(TRIREME_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

cmake_minimum_required(VERSION 3.25)
project(trireme VERSION 0.1.0 DESCRIPTION "A native trainer for language models" LANGUAGES C CXX)

option(TRIREME_TESTS "Build the tests and the kernel benchmark" ON)
option(TRIREME_WERROR "Treat compiler warnings as errors" OFF)
option(TRIREME_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

trireme_add_layers()

if(TRIREME_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# This folder also builds by itself, against a site's own MPI; see docs/clusters.md.
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(trireme_mpi LANGUAGES C CXX)
  set(mpi_is_needed REQUIRED)
endif()

find_package(MPI ${mpi_is_needed} COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "No MPI was found: ranks on CPUs will talk over TCP")
  return()
endif()

add_library(trireme-mpi MODULE module.cpp)
target_link_libraries(trireme-mpi PRIVATE MPI::MPI_C)
target_compile_features(trireme-mpi PRIVATE cxx_std_17)
target_compile_definitions(trireme-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX TRIREME_MPIEXEC="${MPIEXEC_EXECUTABLE}")
set_target_properties(trireme-mpi PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

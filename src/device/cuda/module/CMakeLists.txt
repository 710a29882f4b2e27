# lib/trireme-cuda.so. It links the CUDA runtime, and loads cuBLASLt, cuDNN and NCCL when they are first wanted.

set(source_root ${PROJECT_SOURCE_DIR}/src)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
trireme_cuda_architectures(architectures)
list(JOIN architectures "," architecture_list)

# What the tests' simulated GPU shares with the real module.
add_library(trireme_cuda_host OBJECT cublas.cpp discovery.cpp runtime_gpu.cpp status.cpp
            ${source_root}/base/error.cpp ${source_root}/base/passwords.cpp ${source_root}/base/tensor.cpp
            ${source_root}/device/op_name.cpp)
target_include_directories(trireme_cuda_host PUBLIC ${source_root})
target_include_directories(trireme_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(trireme_cuda_host PUBLIC fmt::fmt ${CMAKE_DL_LIBS})
set_source_files_properties(discovery.cpp PROPERTIES
                            COMPILE_DEFINITIONS TRIREME_CUDA_ARCHITECTURES=${architecture_list})

file(GLOB kernels CONFIGURE_DEPENDS ../kernels/*.cu)
trireme_compile_kernels(kernel_objects ARCHITECTURES ${architectures} SOURCES ${kernels})
add_library(trireme-cuda MODULE ${kernel_objects})
target_link_libraries(trireme-cuda PRIVATE trireme_cuda_host CUDA::cudart)
target_link_options(trireme-cuda PRIVATE LINKER:--no-undefined)
set_target_properties(trireme-cuda PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# find_vendor_library(NAME HEADER) looks under NAME_ROOT too, and lets the module load the library from where it lies.
macro(find_vendor_library name header)
  string(TOUPPER ${name} upper)
  set(roots ${${upper}_ROOT} $ENV{${upper}_ROOT} $ENV{${upper}_HOME})
  find_path(${upper}_INCLUDE_DIR ${header} HINTS ${roots} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(${upper}_LIBRARY NAMES ${name} ${ARGN} HINTS ${roots} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
  if(${upper}_LIBRARY)
    cmake_path(GET ${upper}_LIBRARY PARENT_PATH folder)
    set_property(TARGET trireme-cuda APPEND PROPERTY BUILD_RPATH ${folder})
  endif()
endmacro()

find_vendor_library(nccl nccl.h libnccl.so.2)
if(NCCL_INCLUDE_DIR)
  file(GLOB nccl_sources CONFIGURE_DEPENDS ${source_root}/comm/nccl/module*.cpp)
  target_sources(trireme_cuda_host PRIVATE ${nccl_sources})
  target_include_directories(trireme_cuda_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
else()
  message(NOTICE "No nccl.h was found (set NCCL_ROOT): a job will be able to use only one GPU")
endif()

find_vendor_library(cudnn cudnn_graph.h libcudnn.so.9)
# Where scripts/setup-cuda puts it.
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h PATH_SUFFIXES cudnn-frontend/include
          HINTS $ENV{TRIREME_CACHE} $ENV{XDG_CACHE_HOME}/trireme $ENV{HOME}/.cache/trireme)
if(CUDNN_INCLUDE_DIR AND CUDNN_FRONTEND_INCLUDE_DIR)
  target_sources(trireme-cuda PRIVATE cudnn.cpp)
  set_target_properties(trireme-cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy would take minutes over it
  target_include_directories(trireme-cuda SYSTEM PRIVATE ${CUDNN_FRONTEND_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
  # Its time goes into building graphs, inside cuDNN. Optimising the frontend would only slow its compiling.
  set_source_files_properties(cudnn.cpp PROPERTIES COMPILE_OPTIONS -O0
    COMPILE_DEFINITIONS "NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING;CUDNN_FRONTEND_SKIP_JSON_LIB")
else()
  target_sources(trireme-cuda PRIVATE no_cudnn.cpp)
  message(NOTICE "No headers of cuDNN 9 (set CUDNN_ROOT) or of its frontend (run scripts/setup-cuda) were found: "
                 "attention will use Trireme's own kernels")
endif()

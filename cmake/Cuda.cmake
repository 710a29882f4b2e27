# Looks for a CUDA toolkit, and sets TRIREME_HAS_CUDA. The module is in src/device/cuda/module.

set(TRIREME_HAS_CUDA OFF)
set(oldest_cuda 12.2)
if(NOT TRIREME_CUDA STREQUAL "AUTO")
  if(TRIREME_CUDA)
    find_package(CUDAToolkit ${oldest_cuda} REQUIRED)
    set(TRIREME_HAS_CUDA ON)
  endif()
elseif(NOT TRIREME_SANITIZE)  # the driver and the address sanitizer want the same addresses
  find_package(CUDAToolkit ${oldest_cuda} QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublasLt)
    set(TRIREME_HAS_CUDA ON)
  else()
    message(NOTICE "No toolkit of CUDA ${oldest_cuda} or later was found: this build will train on CPUs only")
  endif()
endif()

# trireme_cuda_architectures(RESULT): those of TRIREME_CUDA_ARCHITECTURES that nvcc knows.
function(trireme_cuda_architectures result)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known TIMEOUT 60)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  string(REGEX MATCHALL "[0-9]+" wanted "${TRIREME_CUDA_ARCHITECTURES}")
  set(both)
  foreach(architecture IN LISTS wanted)
    if(architecture IN_LIST known AND architecture GREATER_EQUAL 80)
      list(APPEND both ${architecture})
    endif()
  endforeach()
  if(NOT both)
    message(FATAL_ERROR "TRIREME_CUDA_ARCHITECTURES is '${TRIREME_CUDA_ARCHITECTURES}', but needs one from 80 on that "
                        "this nvcc knows: ${known}")
  endif()
  list(SORT both COMPARE NATURAL)
  set(${result} ${both} PARENT_SCOPE)
endfunction()

# trireme_compile_kernels(OBJECTS ARCHITECTURES numbers... SOURCES files...)
#
# CMake's own CUDA language is not used: it would cost every configuration seconds, and it cannot keep what ptxas says
# about registers. That goes beside each object, into a .log file, for scripts/check-cuda.
function(trireme_compile_kernels result)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARCHITECTURES;SOURCES")
  # The kernels use nothing newer than sm_80, so one PTX serves all GPUs, those still to come included.
  list(TRANSFORM arg_ARCHITECTURES PREPEND sm_)
  list(JOIN arg_ARCHITECTURES "," codes)
  set(host_compiler ${CMAKE_CXX_COMPILER})
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    set(host_compiler $ENV{CUDAHOSTCXX})
  endif()
  set(CMAKE_CUDA_HOST_COMPILER ${host_compiler} CACHE FILEPATH "The C++ compiler for nvcc")
  if(CCACHE)
    set(launcher env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  endif()
  if(TRIREME_WERROR)
    set(strict -Werror all-warnings)
  endif()

  set(runner ${PROJECT_SOURCE_DIR}/cmake/RunNvcc.cmake)
  set(objects)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(GET source FILENAME name)
    set(object ${PROJECT_BINARY_DIR}/kernels/${name}.o)
    set(command ${launcher} ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20 -O2
                --expt-relaxed-constexpr ${strict} -I${PROJECT_SOURCE_DIR}/src -Xptxas -v
                -Xcompiler -fPIC,-fvisibility=hidden --generate-code=arch=compute_80,code=[compute_80,${codes}]
                -MD -MF ${object}.d -c ${source} -o ${object})
    add_custom_command(OUTPUT ${object} ${object}.log
      COMMAND ${CMAKE_COMMAND} "-DNVCC_COMMAND=${command}" -DLOG=${object}.log -P ${runner}
      DEPENDS ${source} ${runner} DEPFILE ${object}.d
      COMMENT "Compiling ${name} for ${codes}" VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()

# Runs NVCC_COMMAND with its output in the file LOG, and shows that only if it fails.

# Some mistakes make nvcc loop for ever.
execute_process(COMMAND ${NVCC_COMMAND} OUTPUT_FILE ${LOG} ERROR_FILE ${LOG} RESULT_VARIABLE result TIMEOUT 1800)
if(NOT result STREQUAL "0")
  file(STRINGS ${LOG} lines)
  list(FILTER lines EXCLUDE REGEX "^ptxas info|bytes stack frame")
  list(JOIN lines "\n" lines)
  message(NOTICE "${lines}")
  message(FATAL_ERROR "nvcc failed: ${result}. If it refuses the C++ compiler, name an older one with "
                      "-DCMAKE_CUDA_HOST_COMPILER. To build without the CUDA module, pass -DTRIREME_CUDA=OFF.")
endif()

trireme_layer(device USES base PRIVATE oneDNN PkgConfig::highway ${CMAKE_DL_LIBS} EXCEPT "^cuda/module/")

# Highway compiles each kernel once per instruction set. Below AVX2, one portable version is enough.
# SVE's vectors cannot be kept in arrays, so Arm uses NEON.
target_compile_definitions(trireme_device PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# For that, a kernel's file includes itself, so it must be compiled alone.
file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
set_source_files_properties(${cpu_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(TRIREME_HAS_CUDA)
  add_subdirectory(cuda/module)
endif()

trireme_layer(device
  SOURCES
    arena.cpp contracts.cpp host_device.cpp
    cpu/attention.cpp cpu/attention_tiles.cpp cpu/cpu_device.cpp cpu/cross_entropy.cpp cpu/elementwise.cpp
    cpu/matmul.cpp cpu/norm.cpp cpu/optimizer.cpp cpu/rows.cpp cpu/team_matmul.cpp
    reference/reference_device.cpp reference/reference_ops.cpp
    trace/trace_device.cpp
  USES base
  PRIVATE oneDNN PkgConfig::highway)

# Highway compiles each kernel once per instruction set. Below AVX2, one portable version is enough.
target_compile_definitions(trireme_device PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")

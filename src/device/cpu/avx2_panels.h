#pragma once

#include "device/cpu/panels.h"

namespace trireme::cpu::avx2 {

// Multiplies fp32 with AVX2 and FMA. It exists only on x86_64.
extern const PanelKernel kKernel;

}  // namespace trireme::cpu::avx2

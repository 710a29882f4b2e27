#pragma once

#include <string_view>

namespace trireme::cuda {

// Operations a second in dense matmuls, from NVIDIA's data sheets: bf16 with fp32 sums, and fp32 without tensor cores.
struct Peaks {
  double bf16 = 0;
  double fp32 = 0;
};

// By the name that the driver gives. Zeros for a GPU that is not listed, and for a slice of one.
Peaks peaks_of(std::string_view gpu_name);

}  // namespace trireme::cuda

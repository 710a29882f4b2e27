#include "device/cuda/peaks.h"

#include <algorithm>
#include <string>
#include <utility>

namespace trireme::cuda {
namespace {

// The first whose words are in the name counts.
constexpr std::pair<std::string_view, Peaks> kPeaks[] = {
    {" MIG ", {}},
    {" A100 ", {312e12, 19.5e12}},
    {" A800 ", {312e12, 19.5e12}},
    {" A10 ", {125e12, 31.2e12}},
    {" A40 ", {149.7e12, 37.4e12}},
    {" L4 ", {121e12, 30.3e12}},
    {" L40S ", {362e12, 91.6e12}},
    {" H100 PCIe ", {756e12, 51e12}},
    {" H100 NVL ", {835e12, 60e12}},
    {" H100 ", {989e12, 67e12}},
    {" H200 NVL ", {835e12, 60e12}},
    {" H200 ", {989e12, 67e12}},
    {" GH200 ", {989e12, 67e12}},
    {" B200 ", {2250e12, 75e12}},
};

}  // namespace

Peaks peaks_of(std::string_view gpu_name) {
  std::string words = ' ' + std::string(gpu_name) + ' ';
  std::ranges::replace(words, '-', ' ');
  for (const auto& [model, peaks] : kPeaks) {
    if (words.find(model) != std::string::npos) return peaks;
  }
  return {};
}

}  // namespace trireme::cuda

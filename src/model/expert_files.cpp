#include "model/expert_files.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "model/selection.h"

namespace trireme {
namespace {

constexpr int64_t kValuesPerScale = 32;

}  // namespace

std::string name_in_expert_files(std::string name, const ExpertFiles& files) {
  constexpr std::string_view kInMemory = ".mlp.";
  const size_t at = name.find(kInMemory);
  return at == std::string::npos ? name : name.replace(at + 1, kInMemory.size() - 2, files.mlp);
}

bool is_experts_target(std::string_view module, std::string_view target, const ExpertFiles& files) {
  return is_target(module, target) &&
         (files.are_targets || target == "gate_up_proj" || target.find('.') != std::string_view::npos);
}

std::vector<std::string> names_by_expert(const Parameter& parameter, const ExpertFiles& files) {
  if (parameter.experts == 0 || parameter.kind != Kind::kWeight || files.gate.empty()) return {};
  const std::string parent = name_in_expert_files(parameter.module.substr(0, parameter.module.rfind('.')), files);
  std::vector<std::string> names;
  for (int64_t expert = 0; expert < parameter.experts; ++expert) {
    for (const std::string& part :
         parameter.site == Site::kBranchEnd ? std::vector{files.down} : std::vector{files.gate, files.up})
      names.push_back(fmt::format("{}.{}.{}.weight", parent, expert, part));
  }
  return names;
}

bool Mxfp4Tensors::fit(const Parameter& parameter) const {
  std::vector<int64_t> shape = {parameter.experts, parameter.rows / parameter.experts,
                                parameter.cols / kValuesPerScale};
  const bool scales_fit = scales->shape == shape && scales->stored_dtype == "U8";
  shape.push_back(kValuesPerScale / 2);
  return parameter.cols % kValuesPerScale == 0 && scales_fit && blocks->shape == shape && blocks->stored_dtype == "U8";
}

void Mxfp4Tensors::read(const WeightFiles& files, const Parameter& parameter, int64_t first,
                        std::span<float> values) const {
  constexpr std::array<float, 16> kValues = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  const int64_t cols = parameter.cols;
  const int64_t outputs = parameter.rows / parameter.experts;
  std::vector<uint8_t> bytes(cols / 2);
  std::vector<uint8_t> exponents(cols / kValuesPerScale);
  for (size_t done = 0; done < values.size();) {
    // The unpacked tensor is transposed, so a row starts at its output's number within the expert's matrix.
    const int64_t row = first / cols / outputs * outputs + parameter.stored_row_start(first / cols) % (outputs * cols);
    files.read(*blocks, row * std::ssize(bytes), std::ssize(bytes), bytes.data());
    files.read(*scales, row * std::ssize(exponents), std::ssize(exponents), exponents.data());
    float scale = 0;
    for (int64_t col = first % cols, start = col; col < cols && done < values.size(); ++col, ++first) {
      if (col == start || col % kValuesPerScale == 0) scale = std::ldexp(1.0F, exponents[col / kValuesPerScale] - 127);
      values[done++] = scale * kValues[bytes[col / 2] >> (col % 2 * 4) & 15];
    }
  }
}

}  // namespace trireme

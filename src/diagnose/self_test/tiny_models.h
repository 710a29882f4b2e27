#pragma once

#include <span>
#include <string>

#include "step/settings.h"

namespace trireme {

struct TinyModel {
  std::string name;
  StepSettings settings;  // as in bf16, and without the batch's sizes
};

// Between them they have every feature of every family, and each way of saving memory on one rank. Their heads and
// widths are ones that a GPU's libraries take.
std::span<const TinyModel> tiny_models();
// The first of them, with heads of another size.
TinyModel tiny_qwen2(int64_t head_size);

}  // namespace trireme

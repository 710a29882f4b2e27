#pragma once

#include <functional>
#include <string>
#include <vector>

#include "device/op_bench.h"

namespace trireme::test {

struct OpCase {
  enum Kind {
    kValues,     // small odd sizes: back ends are compared with `reference`
    kGradients,  // the same, and the backward ops are checked by finite differences
    kTimed,      // the sizes of SmolLM2-135M and BERT-base, for the kernel benchmark
  };

  std::string name;
  Kind kind;
  std::function<void(OpBench&)> set_up;
};

const std::vector<OpCase>& op_table();

}  // namespace trireme::test

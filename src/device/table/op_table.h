#pragma once

// One table of cases drives the tests of every back end, the self-test and the kernel benchmark.

#include <functional>
#include <string>
#include <vector>

#include "device/table/op_bench.h"

namespace trireme {

struct OpCase {
  enum Kind {
    kValues,     // small odd sizes: back ends are compared with `reference`
    kGradients,  // the same, and the backward ops are checked by finite differences
    kLarge,      // sizes at which a GPU's libraries work as in training; only the full self-test compares them
    kTimed,      // the sizes of SmolLM2-135M and BERT-base, for the kernel benchmark
  };

  std::string name;
  Kind kind;
  std::function<void(OpBench&)> set_up;
};

const std::vector<OpCase>& op_table();

}  // namespace trireme

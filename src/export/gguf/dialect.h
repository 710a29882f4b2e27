#pragma once

#include <string_view>

#include "model/architecture.h"

namespace trireme::gguf {

// One of llama.cpp's architectures: what its fixed graph computes, and what it lets a file choose.
struct Dialect {
  enum Trait : unsigned {
    kPairsNeighbours = 1 << 0,  // its rope turns features 2i and 2i + 1, and not i and i + D/2
    kFusesQkv = 1 << 1,
    kOutputBias = 1 << 2,
    kMlpBias = 1 << 3,
    kRopeFactors = 1 << 4,  // it takes a tensor by which to divide each frequency
    kLongRope = 1 << 5,
    kWindows = 1 << 6,
    kHeadsFillWidth = 1 << 7,
    kPostAttentionName = 1 << 8,  // of the norm before the MLP
  };

  std::string_view name;
  op::Function activation;
  unsigned traits;

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

// The one that computes this model. If none does, it is an InputError that says why; `place` is its config.
const Dialect& dialect_for(const Architecture& architecture, const std::string& place);

// What llama.cpp multiplies this layer's scores by. The weights must make up for any difference.
double score_scale(const Dialect& dialect, const Architecture& architecture, const AttentionSpec& attention);

// The n with which all but every n-th block are `marked`; 0 if there is none.
int64_t period_of(const std::vector<bool>& marked);
std::vector<bool> sliding_blocks(const Architecture& architecture);
std::vector<bool> recurrent_blocks(const Architecture& architecture);
// The first layer that has no window, or else the first; and the first that has one, or else null.
const AttentionSpec& full_attention(const Architecture& architecture);
const AttentionSpec* sliding_attention(const Architecture& architecture);
// Whether the rope's scaling can be given by keys alone, and so needs no tensor of factors.
bool has_named_scaling(const Dialect& dialect, const Rope& rope);

}  // namespace trireme::gguf

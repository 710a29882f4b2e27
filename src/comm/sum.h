#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/dtype.h"

namespace trireme {

// Adds arrays of `count` host values in the order given. bf16 is added in fp32 and rounded once. `sum` may be a term.
void sum_terms(std::byte* sum, std::span<const std::byte* const> terms, DType dtype, int64_t count);

}  // namespace trireme

#include "comm/sum.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/error.h"

namespace trireme {
namespace {

template <class Stored, class Wide>
void sum_as(std::byte* sum, std::span<const std::byte* const> terms, int64_t count) {
  constexpr bool kNarrow = std::is_same_v<Stored, BFloat16>;
  const auto widen = [](Stored value) {
    if constexpr (kNarrow) {
      return value.to_float();
    } else {
      return value;
    }
  };
  const auto narrow = [](Wide value) {
    if constexpr (kNarrow) {
      return BFloat16::from(value);
    } else {
      return value;
    }
  };

  std::array<Wide, 512> partial;
  for (int64_t first = 0; first < count; first += partial.size()) {
    const int64_t length = std::min(std::ssize(partial), count - first);
    const auto term = [&](size_t index) { return reinterpret_cast<const Stored*>(terms[index]) + first; };
    std::transform(term(0), term(0) + length, term(1), partial.begin(),
                   [&](Stored a, Stored b) { return widen(a) + widen(b); });
    for (size_t i = 2; i < terms.size(); ++i) {
      std::transform(term(i), term(i) + length, partial.begin(), partial.begin(),
                     [&](Stored a, Wide b) { return widen(a) + b; });
    }
    std::transform(partial.begin(), partial.begin() + length, reinterpret_cast<Stored*>(sum) + first, narrow);
  }
}

}  // namespace

void sum_terms(std::byte* sum, std::span<const std::byte* const> terms, DType dtype, int64_t count) {
  expect(terms.size() >= 2, "a sum has two terms or more");
  switch (dtype) {
    case DType::kF32: return sum_as<float, float>(sum, terms, count);
    case DType::kF64: return sum_as<double, double>(sum, terms, count);
    case DType::kBF16: return sum_as<BFloat16, float>(sum, terms, count);
    default: expect(false, "a sum is of fp32, fp64 or bf16");
  }
}

}  // namespace trireme

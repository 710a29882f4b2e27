#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace trireme {

// kF16 occurs only in files: it is converted on the host and never reaches a device op.
enum class DType : uint8_t { kF32, kBF16, kF16, kI32, kF64 };

constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kBF16:
    case DType::kF16: return 2;
    case DType::kF32:
    case DType::kI32: return 4;
    case DType::kF64: return 8;
  }
  return 0;
}

// As the job file spells it: "fp32", "bf16".
std::string_view name_of(DType dtype);

// The upper half of an fp32. Conversion rounds to nearest, ties to even, and keeps NaN a NaN.
struct BFloat16 {
  uint16_t bits;

  static BFloat16 from(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    if ((wide & 0x7fffffffU) > 0x7f800000U) return {static_cast<uint16_t>((wide >> 16) | 0x40U)};
    return {static_cast<uint16_t>((wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16)};
  }
  float to_float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// IEEE binary16, with the same rounding. Values beyond kLargest become infinite.
struct Float16 {
  static constexpr float kLargest = 65504;

  uint16_t bits;

  static Float16 from(float value);
  float to_float() const;
};

// Converts `count` host values between fp32, bf16 and fp16. Neither side needs to be aligned.
void convert_on_host(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count);

}  // namespace trireme

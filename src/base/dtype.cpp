#include "base/dtype.h"

#include <cmath>
#include <cstring>

#include "base/error.h"

namespace trireme {
namespace {

struct Float32 {
  float value;

  static Float32 from(float number) { return {number}; }
  float to_float() const { return value; }
};

template <class Visitor>
void with_float_type(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kF32: return visit(Float32{});
    case DType::kBF16: return visit(BFloat16{});
    case DType::kF16: return visit(Float16{});
    default: expect(false, "a converted dtype is fp32, bf16 or fp16");
  }
}

}  // namespace

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::kF32: return "fp32";
    case DType::kBF16: return "bf16";
    case DType::kF16: return "fp16";
    case DType::kI32: return "int32";
    case DType::kF64: return "fp64";
  }
  return "unknown";
}

Float16 Float16::from(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (wide >> 16) & 0x8000U;
  const uint32_t magnitude = wide & 0x7fffffffU;
  const auto with_sign = [&](uint32_t rest) { return Float16{static_cast<uint16_t>(sign | rest)}; };

  if (std::isnan(value)) return with_sign(0x7e00U);
  if (std::fabs(value) >= 65520.0F) return with_sign(0x7c00U);
  if (std::fabs(value) < 0x1p-14F) return with_sign(static_cast<uint32_t>(std::nearbyint(std::fabs(value) * 0x1p24F)));
  const uint32_t rebiased = magnitude - ((127U - 15U) << 23);
  return with_sign((rebiased + 0xfffU + ((rebiased >> 13) & 1U)) >> 13);
}

float Float16::to_float() const {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t shifted = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | shifted);
  // The product moves the exponent's bias from 15 to 127, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | shifted) * 0x1p112F;
}

void convert_on_host(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count) {
  if (count == 0) return;
  if (to_dtype == from_dtype) {
    std::memcpy(to, from, count * size_of(to_dtype));
    return;
  }
  with_float_type(to_dtype, [&]<class To>(To) {
    with_float_type(from_dtype, [&]<class From>(From) {
      for (int64_t i = 0; i < count; ++i) {
        From source;
        std::memcpy(&source, static_cast<const char*>(from) + i * sizeof(From), sizeof(From));
        const To target = To::from(source.to_float());
        std::memcpy(static_cast<char*>(to) + i * sizeof(To), &target, sizeof(To));
      }
    });
  });
}

}  // namespace trireme

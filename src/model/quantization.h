#pragma once

// The forms in which frozen weights are quantised, and their records on the host; see RowFormat.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "device/quantized_rows.h"

namespace trireme {

// bitsandbytes' NF4, with and without double quantisation; MXFP4; and FP8 (E4M3) with a scale for 2^`shift` columns.
inline constexpr RowFormat kNf4 = {.bits = 4, .block_shift = 6, .span_shift = 14};
inline constexpr RowFormat kSingleNf4 = {.bits = 4, .span_shift = 6};
inline constexpr RowFormat kMxfp4 = {.bits = 4, .block_shift = 5};
constexpr RowFormat fp8_format(int shift) { return {.bits = 8, .span_shift = shift}; }
constexpr bool is_nf4(const RowFormat& format) { return format == kNf4 || format == kSingleNf4; }

// "NF4", "MXFP4" or "FP8".
std::string_view name_of(const RowFormat& format);

// Which of the blocks' matrices are quantised, and how.
struct Quantization {
  RowFormat format;
  std::vector<std::string> skipped;  // patterns, as in `matches_pattern`, of those that are not
  bool stays_packed = true;          // else they are expanded once, as they load, and may train

  explicit operator bool() const { return static_cast<bool>(format); }
  bool operator==(const Quantization&) const = default;
};

// From a config's `quantization_config`, which may be absent. Any other method is an InputError.
Quantization read_quantization(const Json& config);
// The `quantization_config` that says the same, for Transformers too.
nlohmann::json nf4_config();
// Makes `modules` the only ones that such a config skips.
void set_skipped(nlohmann::json& quantization_config, const std::vector<std::string>& modules);

// op::Dequantize's two tables.
std::span<const float> levels_of(const RowFormat& format);
std::span<const float> block_levels_of(const RowFormat& format);

// What is left to fill in of a record, each part at just the size that its values need.
struct RecordParts {
  int64_t first_span = 0;  // these two count within the tensor, as `start` does
  int64_t first_block = 0;
  std::span<std::byte> spans;
  std::span<std::byte> blocks;
  std::span<std::byte> codes;
};

// Clears a record for `cols` values from a tensor's `start`-th on, and writes its first words.
RecordParts begin_record(const RowFormat& format, int64_t start, int64_t cols, float offset,
                         std::span<uint32_t> record);
// As op::Dequantize does.
void decode_record(const RowFormat& format, std::span<const uint32_t> record, std::span<float> values);

}  // namespace trireme

#include "model/quantization.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/wrapper.h"

namespace trireme {
namespace {

using ByteLevels = std::array<float, 256>;

constexpr std::array<float, 16> kNf4Levels = {
    -1.0F,      -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1.0F};
constexpr std::array<float, 16> kE2m1Levels = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
constexpr std::array kSkipKeys = {"llm_int8_skip_modules", "modules_to_not_convert"};
constexpr const char* kOtherForms =
    "use the model in NF4, block FP8 or MXFP4; or the unquantised one, with "
    "model.quantize=nf4";

// bitsandbytes' "dynamic map": 0, 1, and either way the middles of 2^i equal steps from 0.1 to 1, times 10^(i - 6).
ByteLevels dynamic_levels() {
  ByteLevels levels = {0, 1};
  size_t count = 2;
  for (int decade = 0; decade < 7; ++decade) {
    for (int step = 0; step < 1 << decade; ++step) {
      const double middle = std::pow(10.0, decade - 6) * std::lerp(0.1, 1.0, (step + 0.5) / (1 << decade));
      levels[count++] = static_cast<float>(middle);
      levels[count++] = static_cast<float>(-middle);
    }
  }
  std::ranges::sort(levels);
  return levels;
}

ByteLevels e4m3_levels() {
  ByteLevels levels{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> 3;
    const auto fraction = static_cast<float>(code % 8 + (exponent > 0 ? 8 : 0));
    levels[code] = code == 127 ? NAN : std::ldexp(fraction, std::max(exponent, 1) - 10);
    levels[code + 128] = -levels[code];
  }
  return levels;
}

ByteLevels e8m0_levels() {
  ByteLevels levels{};
  for (int code = 0; code < 256; ++code) levels[code] = code == 255 ? NAN : std::ldexp(1.0F, code - 127);
  return levels;
}

RowFormat read_bitsandbytes_format(const Json& config) {
  if (!config["load_in_4bit"].boolean_or(false))
    config.fail("bitsandbytes' 8-bit weights are not supported", kOtherForms);
  if (config["bnb_4bit_quant_type"].string_or("fp4") != "nf4")
    config["bnb_4bit_quant_type"].fail("of bitsandbytes' 4-bit types, only nf4 is supported", kOtherForms);
  return config["bnb_4bit_use_double_quant"].boolean_or(false) ? kNf4 : kSingleNf4;
}

RowFormat read_fp8_format(const Json& config) {
  constexpr int kWholeRow = 20;
  const Json block = config["weight_block_size"];
  if (!block) return fp8_format(config.raw().contains("weight_block_size") ? kWholeRow : 7);
  const std::vector<Json> sides = block.items();
  const int64_t cols = sides.size() == 2 ? sides[1].integer() : 0;
  if (cols < 2 || cols > 1 << kWholeRow || !std::has_single_bit(static_cast<uint64_t>(cols)))
    block.fail(block.shown() + " is not two powers of two", kOtherForms);
  return fp8_format(std::countr_zero(static_cast<uint64_t>(cols)));
}

}  // namespace

std::string_view name_of(const RowFormat& format) {
  return is_nf4(format) ? "NF4" : (format == kMxfp4 ? "MXFP4" : "FP8");
}

Quantization read_quantization(const Json& config) {
  if (!config) return {};
  const std::string method = config["quant_method"].string_or(config["load_in_4bit"] ? "bitsandbytes" : "");
  if (method != "bitsandbytes" && method != "fp8" && method != "mxfp4")
    config.fail(fmt::format("the method {} is not supported", config["quant_method"].shown()), kOtherForms);

  Quantization read{method == "mxfp4" ? kMxfp4
                                      : (method == "fp8" ? read_fp8_format(config) : read_bitsandbytes_format(config))};
  for (const char* key : kSkipKeys) {
    for (const Json& module : config[key] ? config[key].items() : std::vector<Json>())
      read.skipped.push_back(name_in_memory(module.string()));
  }
  return read;
}

nlohmann::json nf4_config() {
  return {{"quant_method", "bitsandbytes"},
          {"load_in_4bit", true},
          {"bnb_4bit_quant_type", "nf4"},
          {"bnb_4bit_use_double_quant", true}};
}

void set_skipped(nlohmann::json& quantization_config, const std::vector<std::string>& modules) {
  for (const char* key : kSkipKeys) quantization_config.erase(key);
  quantization_config[kSkipKeys.back()] = modules;
}

std::span<const float> levels_of(const RowFormat& format) {
  static const ByteLevels e4m3 = e4m3_levels();
  return format.bits == 8 ? std::span<const float>(e4m3) : (format == kMxfp4 ? kE2m1Levels : kNf4Levels);
}

std::span<const float> block_levels_of(const RowFormat& format) {
  static const ByteLevels dynamic = dynamic_levels();
  static const ByteLevels e8m0 = e8m0_levels();
  return format == kMxfp4 ? e8m0 : dynamic;
}

RecordParts begin_record(const RowFormat& format, int64_t start, int64_t cols, float offset,
                         std::span<uint32_t> record) {
  const int64_t phase = start % format.period();
  std::ranges::fill(record, 0);
  record[RowFormat::kPhaseWord] = static_cast<uint32_t>(phase);
  record[RowFormat::kOffsetWord] = std::bit_cast<uint32_t>(offset);
  const auto part = [&](int64_t word, int64_t bytes) {
    return std::as_writable_bytes(record.subspan(word)).first(bytes);
  };
  const int64_t spans = format.span_shift > 0 ? format.span_of(phase, cols - 1) + 1 : 0;
  const int64_t blocks = format.block_shift > 0 ? format.block_of(phase, cols - 1) + 1 : 0;
  return {.first_span = start >> format.span_shift,
          .first_block = start >> format.block_shift,
          .spans = part(RowFormat::kSpansWord, spans * size_of(DType::kF32)),
          .blocks = part(format.blocks_word(cols), blocks),
          .codes = part(format.codes_word(cols), divide_up(cols * format.bits, 8))};
}

void decode_record(const RowFormat& format, std::span<const uint32_t> record, std::span<float> values) {
  const int64_t cols = std::ssize(values);
  const int64_t phase = record[RowFormat::kPhaseWord];
  const auto number = [&](int64_t word) { return std::bit_cast<float>(record[word]); };
  const auto* blocks = reinterpret_cast<const uint8_t*>(&record[format.blocks_word(cols)]);
  const auto* codes = reinterpret_cast<const uint8_t*>(&record[format.codes_word(cols)]);
  const std::span<const float> levels = levels_of(format);
  const std::span<const float> block_levels = block_levels_of(format);
  for (int64_t col = 0; col < cols;) {
    const float scale =
        std::fma(format.block_shift > 0 ? block_levels[blocks[format.block_of(phase, col)]] : 1.0F,
                 format.span_shift > 0 ? number(RowFormat::kSpansWord + format.span_of(phase, col)) : 1.0F,
                 number(RowFormat::kOffsetWord));
    for (const int64_t end = std::min(cols, round_up(phase + col + 1, format.run()) - phase); col < end; ++col)
      values[col] = scale * levels[format.bits == 8 ? codes[col] : codes[col / 2] >> (col % 2 * 4) & 15];
  }
}

}  // namespace trireme

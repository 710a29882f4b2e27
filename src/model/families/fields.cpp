#include "model/families/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/wording.h"

namespace trireme {
namespace {

// Far above any real model, and low enough that no product of sizes overflows.
constexpr int64_t kLargestSize = int64_t{1} << 24;
constexpr int64_t kMostBlocks = 4096;

}  // namespace

int64_t read_size(const Json& value, std::optional<int64_t> fallback) {
  const int64_t size = fallback ? value.integer_or(*fallback) : value.integer();
  if (size < 1 || size > kLargestSize)
    value.fail(fmt::format("{} is not between 1 and {}", size, format_count(kLargestSize)));
  return size;
}

int64_t read_block_count(const Json& value, std::optional<int64_t> fallback) {
  const int64_t count = read_size(value, fallback);
  if (count > kMostBlocks) value.fail(fmt::format("{} is more than {} blocks", count, kMostBlocks));
  return count;
}

float read_scale(const Json& value, double fallback) {
  const double scale = value.number_or(fallback);
  if (scale < 1e-30 || scale > 1e6) value.fail(fmt::format("{} is not between 1e-30 and 1e6", scale));
  return static_cast<float>(scale);
}

float read_rate(const Json& value, double fallback) {
  const auto rate = static_cast<float>(std::clamp(value.number_or(fallback), -1.0, 1.0));
  if (rate < 0 || rate >= 1) value.fail(fmt::format("{} is not a dropout rate, from 0 to below 1", value.shown()));
  return rate;
}

op::Function read_activation(const Json& value, std::string_view fallback) {
  using enum op::Function;
  using Entry = std::pair<std::string_view, op::Function>;
  constexpr std::array kNames = {Entry{"silu", kSilu},          Entry{"swish", kSilu},
                                 Entry{"gelu", kGelu},          Entry{"gelu_python", kGelu},
                                 Entry{"gelu_new", kGeluTanh},  Entry{"gelu_pytorch_tanh", kGeluTanh},
                                 Entry{"gelu_fast", kGeluTanh}, Entry{"relu", kRelu}};
  const std::string name = value.string_or(fallback);
  const auto* found = std::ranges::find(kNames, name, &Entry::first);
  if (found == kNames.end()) refuse_feature(value, "an activation other than SiLU, GELU or ReLU");
  return found->second;
}

int64_t read_padding_id(const Json& value, int64_t vocabulary) {
  if (!value) return -1;
  return value.integer() < 0 ? vocabulary + value.integer() : value.integer();
}

bool has_key(const Json& config, std::string_view key) { return std::ranges::count(config.keys(), key) > 0; }

void read_head_size(Architecture& architecture, const Json& heads, const Json& key_heads,
                    std::optional<int64_t> head_dim) {
  Architecture& a = architecture;
  if (a.heads > a.key_heads * op::Attention::kMaxGroup)
    heads.fail(fmt::format("{} is more than {} per key head", a.heads, op::Attention::kMaxGroup));
  if (a.heads % a.key_heads != 0) key_heads.fail(fmt::format("{} does not divide the {} heads", a.key_heads, a.heads));
  if (!head_dim && a.width % a.heads != 0)
    heads.fail(fmt::format("{} does not divide the width, {}", a.heads, a.width));
  a.head_size = head_dim.value_or(a.width / a.heads);
  if (!head_dim && a.head_size > op::Attention::kMaxHeadSize)
    heads.fail(fmt::format("the head size, {}, is above {}", a.head_size, op::Attention::kMaxHeadSize));
}

void refuse_feature(const Json& value, std::string_view feature) {
  value.fail(fmt::format("{} asks for {}, which is not supported", value.shown(), feature),
             "use a model without it, or change the key with model.config if you can do without");
}

}  // namespace trireme

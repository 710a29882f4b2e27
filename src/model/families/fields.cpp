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

int64_t read_padding_id(const Json& config, int64_t vocabulary, int64_t fallback) {
  const Json value = config["pad_token_id"];
  if (!value) return has_key(config, "pad_token_id") ? -1 : fallback;
  return value.integer() < 0 ? vocabulary + value.integer() : value.integer();
}

float read_soft_cap(const Json& config, std::string_view key, float fallback) {
  if (!config[key]) return has_key(config, key) ? 0 : fallback;
  return read_scale(config[key], fallback);
}

bool has_key(const Json& config, std::string_view key) { return std::ranges::count(config.keys(), key) > 0; }

void read_head_size(AttentionSpec& attention, int64_t width, const Json& heads, const Json& kv_heads,
                    std::optional<int64_t> head_dim) {
  AttentionSpec& a = attention;
  if (const int64_t most = op::Attention::max_group(head_dim.value_or(width / a.heads)); a.heads > a.kv_heads * most)
    heads.fail(fmt::format("{} is more than {} per KV head", a.heads, most));
  if (a.heads % a.kv_heads != 0) kv_heads.fail(fmt::format("{} does not divide the {} heads", a.kv_heads, a.heads));
  if (!head_dim && width % a.heads != 0) heads.fail(fmt::format("{} does not divide the width, {}", a.heads, width));
  a.head_size = head_dim.value_or(width / a.heads);
  if (!head_dim && a.head_size > op::Attention::kMaxHeadSize)
    heads.fail(fmt::format("the head size, {}, is above {}", a.head_size, op::Attention::kMaxHeadSize));
}

std::vector<bool> read_blocks_of_type(const Json& config, int64_t blocks, std::string_view type,
                                      const std::function<bool(int64_t)>& is_usually) {
  std::vector<bool> is_it;
  const Json types = config["layer_types"];
  for (int64_t block = 0; !types && block < blocks; ++block) is_it.push_back(is_usually(block));
  for (const Json& each : types ? types.items() : std::vector<Json>()) {
    is_it.push_back(each.string() == type);
    if (!is_it.back() && each.string() != "full_attention") refuse_feature(each, "another kind of attention");
  }
  if (std::ssize(is_it) != blocks) types.fail(fmt::format("it has {} entries for {} blocks", is_it.size(), blocks));
  return is_it;
}

AttentionSpec in_block(const std::string& prefix, AttentionSpec attention) {
  auto& [query, key, value, out] = attention.modules;
  for (std::string* module : {&query, &key, &value, &out}) module->insert(0, prefix);
  return attention;
}

MlpSpec in_block(const std::string& prefix, MlpSpec mlp) {
  if (mlp.is_gated()) mlp.modules.gate.insert(0, prefix);
  for (std::string* module : {&mlp.modules.up, &mlp.modules.down}) module->insert(0, prefix);
  return mlp;
}

void refuse_feature(const Json& value, std::string_view feature) {
  value.fail(fmt::format("{} asks for {}, which is not supported", value.shown(), feature),
             "use a model without it, or change the key with model.config if you can do without");
}

}  // namespace trireme

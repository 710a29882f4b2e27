#pragma once

// What the families' readers share. A value out of range is an InputError that names its key.

#include <functional>
#include <optional>
#include <string_view>

#include "base/json.h"
#include "model/architecture.h"

namespace trireme {

// With no fallback, the value is required.
int64_t read_size(const Json& value, std::optional<int64_t> fallback = std::nullopt);
int64_t read_block_count(const Json& value, std::optional<int64_t> fallback = std::nullopt);
float read_scale(const Json& value, double fallback);
float read_rate(const Json& value, double fallback);
op::Function read_activation(const Json& value, std::string_view fallback);
// `pad_token_id`, as torch.nn.Embedding takes it.
int64_t read_padding_id(const Json& config, int64_t vocabulary, int64_t fallback = -1);
// 0 for null, and `fallback` if the key is absent.
float read_soft_cap(const Json& config, std::string_view key, float fallback);

// For keys whose null does not mean their default.
bool has_key(const Json& config, std::string_view key);

// Sets `head_size` to `head_dim` or else to its share of `width`, and checks the heads against what attention computes.
void read_head_size(AttentionSpec& attention, int64_t width, const Json& heads, const Json& kv_heads,
                    std::optional<int64_t> head_dim = std::nullopt);

// Which blocks are of `type`, and not "full_attention": by `layer_types` or, without that key, by `is_usually`.
std::vector<bool> read_blocks_of_type(const Json& config, int64_t blocks, std::string_view type,
                                      const std::function<bool(int64_t)>& is_usually);

// Puts a spec's modules, which are named within a block, into the block that starts with `prefix`.
AttentionSpec in_block(const std::string& prefix, AttentionSpec attention);
MlpSpec in_block(const std::string& prefix, MlpSpec mlp);

[[noreturn]] void refuse_feature(const Json& value, std::string_view feature);

}  // namespace trireme

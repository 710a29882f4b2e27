#pragma once

// What the families' readers share. A value out of range is an InputError that names its key.

#include <optional>
#include <string_view>

#include "model/architecture.h"

namespace trireme {

// With no fallback, the value is required.
int64_t read_size(const Json& value, std::optional<int64_t> fallback = std::nullopt);
int64_t read_block_count(const Json& value, std::optional<int64_t> fallback = std::nullopt);
float read_scale(const Json& value, double fallback);
float read_rate(const Json& value, double fallback);
op::Function read_activation(const Json& value, std::string_view fallback);
// As torch.nn.Embedding takes it.
int64_t read_padding_id(const Json& value, int64_t vocabulary);

// For keys whose null does not mean their default.
bool has_key(const Json& config, std::string_view key);

// Sets `head_size` to `head_dim` or else to the width's share, and checks the heads against what attention computes.
void read_head_size(Architecture& architecture, const Json& heads, const Json& key_heads,
                    std::optional<int64_t> head_dim = std::nullopt);

[[noreturn]] void refuse_feature(const Json& value, std::string_view feature);

}  // namespace trireme

#pragma once

// How a job chooses among a model's tensors by name.

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace trireme {

// As in PEFT: the module's name is `target`, or ends in a dot and `target`.
bool is_target(std::string_view module, std::string_view target);

// Whether a glob matches a run of whole parts of the name: "layers.[0-3]" and "*.bias" both match
// "model.layers.2.mlp.up_proj.bias", and "layers.2" does not match "model.layers.21". A leading '!' is ignored.
bool matches_pattern(const std::string& name, std::string_view pattern);

// The last pattern that matches decides: it freezes the tensor, or with a leading '!' lets it train.
std::optional<bool> is_frozen_by(const std::string& name, std::span<const std::string> patterns);

}  // namespace trireme

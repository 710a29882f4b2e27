#include "model/rope.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "model/families/fields.h"

namespace trireme {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kDefaultTheta = 1e4;

double positive(const Json& value) {
  if (value.number() <= 0) value.fail(fmt::format("{} is not above 0", value.shown()));
  return value.number();
}

double positive_or(const Json& value, double fallback) { return value ? positive(value) : fallback; }

// Slows a frequency by `factor`, wholly if `share` is 1 or more and not at all if it is 0 or less.
double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

// Pairs that turn less than `low` times in the original context are slowed, and those above `high` are not.
void scale_llama3(Rope& rope, const Json& scaling, double original) {
  const double low = positive(scaling["low_freq_factor"]);
  const double high = positive(scaling["high_freq_factor"]);
  if (high <= low) scaling["high_freq_factor"].fail(fmt::format("{} is not above low_freq_factor, {}", high, low));
  for (double& frequency : rope.frequencies) {
    frequency = slowed(frequency, positive(scaling["factor"]), (high - frequency * original / kTurn) / (high - low));
  }
}

// The same idea, but the ramp is linear in the pair's index, and attention is sharpened.
void scale_yarn(Rope& rope, const Json& scaling, double original, double base) {
  const double factor = positive_or(scaling["factor"], static_cast<double>(rope.max_positions) / original);
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(original / (times * kTurn)) / std::log(base);
  };
  double low = pair_that_turns(positive_or(scaling["beta_fast"], 32));
  double high = pair_that_turns(positive_or(scaling["beta_slow"], 1));
  if (scaling["truncate"].boolean_or(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  for (size_t i = 0; i < rope.frequencies.size(); ++i) {
    rope.frequencies[i] =
        slowed(rope.frequencies[i], factor, (static_cast<double>(i) - low) / (high == low ? 1e-3 : high - low));
  }

  const auto sharpening = [&](double strength) { return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1; };
  const double strength = scaling["mscale"].number_or(0);
  const double strength_all = scaling["mscale_all_dim"].number_or(0);
  rope.amplitude =
      positive_or(scaling["attention_factor"],
                  strength != 0 && strength_all != 0 ? sharpening(strength) / sharpening(strength_all) : sharpening(1));
  rope.max_positions = std::max(rope.max_positions, static_cast<int64_t>(std::min(original * factor, 1e9)));
}

// Null for what is absent.
nlohmann::json member(const nlohmann::json& object, const char* key) {
  return object.is_object() ? object.value(key, nlohmann::json()) : nlohmann::json();
}

// Adds the entries of a `rope_scaling` or `rope_parameters`. Older files call the type `type`.
void merge_rope(nlohmann::json& parameters, const nlohmann::json& entries) {
  if (!entries.is_object()) return;
  if (!member(entries, "type").is_null()) parameters["rope_type"] = entries["type"];
  for (const auto& [key, value] : entries.items()) {
    if (value.is_null()) parameters.erase(key);
    if (!value.is_null() && key != "type") parameters[key] = value;
  }
}

}  // namespace

Rope read_rope(const Json& config, int64_t head_size, int64_t default_positions) {
  const Json scaling = config["rope_scaling"] ? config["rope_scaling"] : config["rope_parameters"];
  for (const Json& share : {config["partial_rotary_factor"], scaling["partial_rotary_factor"]}) {
    if (share.number_or(1) != 1) refuse_feature(share, "rotating only part of each head");
  }
  const double base = positive_or(
      scaling["rope_theta"],
      positive_or(config["rope_theta"], positive_or(config["rope_parameters"]["rope_theta"], kDefaultTheta)));

  Rope rope{.max_positions = read_size(config["max_position_embeddings"], default_positions)};
  for (int64_t i = 0; i < head_size; i += 2) {
    rope.frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(head_size)));
  }

  // A factor with no type would otherwise be dropped in silence.
  const Json type = scaling["rope_type"] || !scaling["type"] ? scaling["rope_type"] : scaling["type"];
  const std::string name = scaling["factor"] ? type.string() : type.string_or("default");
  const double original =
      positive_or(config["original_max_position_embeddings"],
                  positive_or(scaling["original_max_position_embeddings"], static_cast<double>(rope.max_positions)));
  if (name == "linear") {
    const double factor = positive(scaling["factor"]);
    for (double& frequency : rope.frequencies) frequency /= factor;
    rope.max_positions =
        static_cast<int64_t>(std::min(static_cast<double>(rope.max_positions) * std::max(factor, 1.0), 1e9));
  } else if (name == "llama3") {
    scale_llama3(rope, scaling, original);
  } else if (name == "yarn") {
    scale_yarn(rope, scaling, original, base);
  } else if (name == "dynamic") {
    rope.dynamic_factor = positive_or(scaling["factor"], 1);
  } else if (name != "default") {
    type.fail(fmt::format("the rope scaling {} is not supported", type.shown()),
              "use a model whose scaling is default, linear, dynamic, llama3 or yarn");
  }
  return rope;
}

nlohmann::json rope_parameters_of(const nlohmann::json& config) {
  const nlohmann::json scaling = member(config, "rope_scaling");
  const nlohmann::json own = member(config, "rope_parameters");
  nlohmann::json parameters = {{"rope_type", "default"}, {"rope_theta", kDefaultTheta}};
  for (const nlohmann::json& theta : {member(own, "rope_theta"), member(config, "rope_theta")}) {
    if (!theta.is_null()) parameters["rope_theta"] = theta;
  }
  merge_rope(parameters, scaling.is_null() ? own : scaling);
  return parameters;
}

std::optional<nlohmann::json> changed_rope_parameters(const nlohmann::json& config, const nlohmann::json& changes) {
  if (!changes.contains("rope_theta") && !changes.contains("rope_scaling") && !changes.contains("rope_parameters"))
    return std::nullopt;
  nlohmann::json parameters = rope_parameters_of(config);
  if (parameters["rope_type"] == "default") parameters.erase("rope_type");  // a new factor must name its type
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const auto change = changes.find(key);
    if (change == changes.end()) continue;
    if (!change->is_null() && !change->is_object()) return std::nullopt;  // read_rope names the fault
    if (change->is_null()) parameters = {{"rope_theta", member(parameters, "rope_theta")}};
    merge_rope(parameters, *change);
  }
  if (!member(changes, "rope_theta").is_null()) parameters["rope_theta"] = changes["rope_theta"];
  if (!parameters.contains("factor")) parameters.emplace("rope_type", "default");
  return parameters;
}

void set_rope_parameters(nlohmann::json& config, const nlohmann::json& parameters) {
  nlohmann::json scaling = parameters;
  scaling.erase("rope_theta");
  config["rope_parameters"] = parameters;
  config["rope_theta"] = member(parameters, "rope_theta");
  config["rope_scaling"] = member(parameters, "rope_type") == "default" ? nlohmann::json() : scaling;
}

std::vector<float> Rope::table(int64_t positions) const {
  const int64_t pairs = std::ssize(frequencies);
  std::vector<float> values(positions * 2 * pairs);
  for (int64_t position = 0; position < positions; ++position) {
    for (int64_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<double>(position) * frequencies[i];
      values[position * 2 * pairs + i] = static_cast<float>(amplitude * std::cos(angle));
      values[position * 2 * pairs + pairs + i] = static_cast<float>(amplitude * std::sin(angle));
    }
  }
  return values;
}

}  // namespace trireme

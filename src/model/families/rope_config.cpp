#include "model/families/rope_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>
#include <optional>

#include "model/families/fields.h"

namespace trireme {
namespace {

using enum RopeKeys::Rules;

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kPhiOriginalPositions = 4096;

// The settings of a config that has none; null for plain rope.
const char* default_settings(const RopeKeys& keys) {
  switch (keys.rules) {
    case kMinistral:
      return R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16.0, "original_max_position_embeddings": 16384,
          "beta_fast": 32.0, "beta_slow": 1.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1})";
    case kGptOss:
      return R"({"rope_type": "yarn", "factor": 32.0, "original_max_position_embeddings": 4096, "beta_fast": 32.0,
          "beta_slow": 1.0, "truncate": false})";
    case kGemma4: return R"({"rope_type": "proportional", "partial_rotary_factor": 0.25})";
    default: return nullptr;
  }
}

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

  rope.origin = {base, Rope::Origin::Scaling::kYarn, factor, static_cast<int64_t>(std::min(original, 1e9)),
                 scaling["truncate"].boolean_or(true) && scaling["beta_fast"].number_or(32) == 32 &&
                     scaling["beta_slow"].number_or(1) == 1};
  const auto sharpening = [&](double strength) { return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1; };
  const double strength = scaling["mscale"].number_or(0);
  const double strength_all = scaling["mscale_all_dim"].number_or(0);
  rope.amplitude =
      positive_or(scaling["attention_factor"],
                  strength != 0 && strength_all != 0 ? sharpening(strength) / sharpening(strength_all) : sharpening(1));
  rope.max_positions = std::max(rope.max_positions, static_cast<int64_t>(std::min(original * factor, 1e9)));
}

// Each pair is slowed by a factor of its own, from one list for short samples and another for long ones.
void scale_longrope(Rope& rope, const Json& scaling, double original) {
  const auto slowed_by = [&](const Json& list) {
    const std::vector<Json> factors = list.items();
    std::vector<double> frequencies = rope.frequencies;
    if (factors.size() != frequencies.size())
      list.fail(fmt::format("it has {} factors for {} pairs of features", factors.size(), frequencies.size()));
    for (size_t i = 0; i < factors.size(); ++i) frequencies[i] /= positive(factors[i]);
    return frequencies;
  };
  rope.long_frequencies = slowed_by(scaling["long_factor"]);
  rope.frequencies = slowed_by(scaling["short_factor"]);
  const double factor = positive_or(scaling["factor"], static_cast<double>(rope.max_positions) / original);
  const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(std::max(original, 2.0)));
  rope.amplitude = positive_or(scaling["attention_factor"], usual);
}

bool is_proportional(const Json& scaling) { return scaling["rope_type"].string_or("") == "proportional"; }

// Unlike a partial rope, it pairs features and sets frequencies as for the whole head, and stops the later pairs.
void scale_proportional(Rope& rope, const Json& scaling) {
  const double turning =
      positive_or(scaling["partial_rotary_factor"], 1) * static_cast<double>(rope.frequencies.size());
  for (double pairs = 1; double& frequency : rope.frequencies)
    frequency = pairs++ <= turning ? frequency / positive_or(scaling["factor"], 1) : 0;
}

int64_t read_rotated_features(const Json& config, const Json& scaling, const RopeKeys& keys, int64_t head_size) {
  const bool is_own = scaling["partial_rotary_factor"] || keys.rules == kGemma4 || keys.rules == kGemma4Sliding;
  const Json share = (is_own ? scaling : config)["partial_rotary_factor"];
  const double part = share.number_or(keys.rules == kQwen35 ? 0.25 : 1);
  if (part == 1 || is_proportional(scaling)) return head_size;
  if (keys.rules != kPhi && keys.rules != kQwen35)
    refuse_feature(share, "rotating only part of each head in this family");
  const auto features = static_cast<int64_t>(std::clamp(part, 0.0, 2.0) * static_cast<double>(head_size));
  if (features < 2 || features > head_size || features % 2 != 0)
    share.fail(fmt::format("{} of a head of {} features is no whole number of pairs", part, head_size));
  return features;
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

// The keys of `config` that concern one set of settings, spelt as a family with one set would spell them.
nlohmann::json flat_view(const nlohmann::json& config, const RopeKeys& keys) {
  nlohmann::json view = nlohmann::json::object();
  if (config.contains(keys.theta)) view["rope_theta"] = config[keys.theta];
  if (keys.is_scaled && config.contains("rope_scaling")) view["rope_scaling"] = config["rope_scaling"];
  const auto own = config.find("rope_parameters");
  if (own == config.end()) return view;
  if (keys.layer_type == nullptr || !own->is_object()) {
    view["rope_parameters"] = *own;
  } else if (own->contains(keys.layer_type)) {
    view["rope_parameters"] = own->at(keys.layer_type);
  }
  return view;
}

// One set of settings in one form: Transformers 5's, with `rope_type` and `rope_theta` filled in.
nlohmann::json parameters_of(const nlohmann::json& config, const RopeKeys& keys) {
  const nlohmann::json view = flat_view(config, keys);
  const nlohmann::json scaling = member(view, "rope_scaling");
  nlohmann::json own = member(view, "rope_parameters");
  if (const char* defaults = default_settings(keys); defaults != nullptr && own.is_null() && scaling.is_null())
    own = nlohmann::json::parse(defaults);
  nlohmann::json parameters = {{"rope_type", "default"}, {"rope_theta", keys.default_theta}};
  for (const nlohmann::json& theta : {member(own, "rope_theta"), member(view, "rope_theta")}) {
    if (!theta.is_null()) parameters["rope_theta"] = theta;
  }
  merge_rope(parameters, scaling.is_null() ? own : scaling);
  return parameters;
}

// Nothing for changes of a wrong type, which read_rope names.
std::optional<nlohmann::json> with_changes(nlohmann::json parameters, const nlohmann::json& changes) {
  if (parameters["rope_type"] == "default") parameters.erase("rope_type");  // a new factor must name its type
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const auto change = changes.find(key);
    if (change == changes.end()) continue;
    if (!change->is_null() && !change->is_object()) return std::nullopt;
    if (change->is_null()) parameters = {{"rope_theta", member(parameters, "rope_theta")}};
    merge_rope(parameters, *change);
  }
  if (!member(changes, "rope_theta").is_null()) parameters["rope_theta"] = changes["rope_theta"];
  if (!parameters.contains("factor")) parameters.emplace("rope_type", "default");
  return parameters;
}

// Transformers 4 refuses a Phi whose `rope_scaling` has other keys than `type` and the two lists.
void spell_as_phi(nlohmann::json& scaling, nlohmann::json& config) {
  if (scaling.contains("partial_rotary_factor")) config["partial_rotary_factor"] = scaling["partial_rotary_factor"];
  if (scaling.contains("rope_type")) scaling["type"] = scaling["rope_type"];
  for (const char* key : {"rope_type", "partial_rotary_factor", "original_max_position_embeddings"}) scaling.erase(key);
}

// `sets` has one entry for each of `family`.
void write_both_spellings(std::span<const RopeKeys> family, const std::vector<nlohmann::json>& sets,
                          nlohmann::json& config) {
  if (family.empty()) return;
  std::vector<nlohmann::json> scalings;
  config["rope_parameters"] = nlohmann::json::object();
  for (size_t i = 0; i < family.size(); ++i) {
    const RopeKeys& keys = family[i];
    (keys.layer_type != nullptr ? config["rope_parameters"][keys.layer_type] : config["rope_parameters"]) = sets[i];
    config[keys.theta] = member(sets[i], "rope_theta");
    nlohmann::json scaling = sets[i];
    scaling.erase("rope_theta");
    if (keys.rules == kPhi) spell_as_phi(scaling, config);
    if (keys.is_scaled) scalings.push_back(member(sets[i], "rope_type") == "default" ? nlohmann::json() : scaling);
  }
  // The older spelling cannot give layers different scalings.
  const bool agree = std::ranges::count(scalings, scalings.front()) == std::ssize(scalings);
  config["rope_scaling"] = agree ? scalings.front() : nlohmann::json();
}

}  // namespace

Rope read_rope(const Json& config, const RopeKeys& keys, int64_t head_size, int64_t default_positions) {
  const Json own = keys.layer_type != nullptr ? config["rope_parameters"][keys.layer_type] : config["rope_parameters"];
  Json scaling = keys.is_scaled && config["rope_scaling"] ? config["rope_scaling"] : own;
  if (const char* defaults = default_settings(keys); defaults != nullptr && !scaling)
    scaling = Json::parse(defaults, config.place(), "report this");
  const double base = positive_or(scaling["rope_theta"],
                                  positive_or(config[keys.theta], positive_or(own["rope_theta"], keys.default_theta)));
  Rope rope{.frequencies = plain_frequencies(base, read_rotated_features(config, scaling, keys, head_size)),
            .max_positions = read_size(config["max_position_embeddings"], default_positions)};

  // A factor with no type would otherwise be dropped in silence.
  const Json type = scaling["rope_type"] || !scaling["type"] ? scaling["rope_type"] : scaling["type"];
  const std::string name = scaling["factor"] ? type.string() : type.string_or("default");
  const double original = positive_or(config["original_max_position_embeddings"],
                                      keys.rules == kPhi ? kPhiOriginalPositions
                                                         : positive_or(scaling["original_max_position_embeddings"],
                                                                       static_cast<double>(rope.max_positions)));
  rope.origin = {base,
                 name == "default" || name == "dynamic" ? Rope::Origin::Scaling::kNone : Rope::Origin::Scaling::kOther};
  if (name == "longrope" || (keys.rules == kPhi && (name == "su" || name == "yarn"))) {
    scale_longrope(rope, scaling, original);
  } else if (name == "linear") {
    const double factor = positive(scaling["factor"]);
    for (double& frequency : rope.frequencies) frequency /= factor;
    rope.origin = {base, Rope::Origin::Scaling::kLinear, factor};
    rope.max_positions =
        static_cast<int64_t>(std::min(static_cast<double>(rope.max_positions) * std::max(factor, 1.0), 1e9));
  } else if (name == "llama3") {
    scale_llama3(rope, scaling, original);
  } else if (name == "yarn") {
    scale_yarn(rope, scaling, original, base);
  } else if (is_proportional(scaling)) {
    scale_proportional(rope, scaling);
  } else if (name == "dynamic") {
    rope.dynamic_factor = positive_or(scaling["factor"], 1);
  } else if (name != "default") {
    type.fail(fmt::format("the rope scaling {} is not supported", type.shown()),
              "use a model whose scaling is default, linear, dynamic, llama3, yarn, longrope or proportional");
  }
  if (keys.rules == kMinistral) rope.query_growth = scaling["llama_4_scaling_beta"].number_or(0);
  if (rope.query_growth != 0 || !rope.long_frequencies.empty())
    rope.original_positions = static_cast<int64_t>(std::clamp(original, 1.0, 1e9));
  return rope;
}

void copy_rope(std::span<const RopeKeys> family, const nlohmann::json& source, nlohmann::json& config) {
  std::vector<nlohmann::json> sets;
  for (const RopeKeys& keys : family) sets.push_back(parameters_of(source, keys));
  write_both_spellings(family, sets, config);
}

bool change_rope(std::span<const RopeKeys> family, const nlohmann::json& source, const nlohmann::json& changes,
                 nlohmann::json& config) {
  std::vector<nlohmann::json> sets;
  bool is_changed = false;
  for (const RopeKeys& keys : family) {
    const nlohmann::json own_changes = flat_view(changes, keys);
    const std::optional<nlohmann::json> parameters = with_changes(parameters_of(source, keys), own_changes);
    if (!parameters) return false;
    sets.push_back(*parameters);
    is_changed |= !own_changes.empty();
  }
  if (is_changed) write_both_spellings(family, sets, config);
  return is_changed;
}

}  // namespace trireme

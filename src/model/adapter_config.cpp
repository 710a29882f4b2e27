#include "model/adapter_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "model/families/fields.h"
#include "model/selection.h"

namespace trireme {
namespace {

constexpr int kBaseHashesVersion = 1;

void refuse_other_methods(const Json& config) {
  if (config["peft_type"].string() != "LORA") config["peft_type"].fail(config["peft_type"].shown() + " is not LORA");
  for (const char* key : {"use_dora", "use_qalora", "lora_bias", "layer_replication", "alora_invocation_tokens"}) {
    const Json value = config[key];
    if (value && value.raw() != false && !value.raw().empty()) value.fail(value.shown() + " is not supported");
  }
  // These change the base model's weights as the adapter is made.
  if (const Json start = config["init_lora_weights"];
      start.is_string() && start.string() != "gaussian" && start.string() != "eva" && start.string() != "orthogonal") {
    start.fail(start.shown() + " is not supported");
  }
}

// Whether `pattern` doubles `usual` for the experts' gates and ups. Anything else in it is refused.
bool doubles_for_experts(const Json& pattern, double usual, const Architecture& base) {
  if (!pattern || pattern.raw().empty()) return false;
  if (base.experts() == 0 || pattern.raw() != nlohmann::json{{kExpertsGateUpPattern, 2 * usual}})
    pattern.fail(pattern.shown() + " is not supported");
  return true;
}

std::vector<int32_t> read_ids(const Json& list) {
  constexpr int64_t kLargestId = 1 << 24;
  std::vector<int32_t> ids;
  for (const Json& id : list.items()) {
    if (id.integer() < 0 || id.integer() > kLargestId) id.fail(id.shown() + " is not a token id");
    ids.push_back(static_cast<int32_t>(id.integer()));
  }
  return ids;
}

// A list is for the embedding, and a map names the tables.
std::map<std::string, std::vector<int32_t>> read_token_rows(const Json& indices, const Architecture& base) {
  const TensorNames& names = base.names;
  if (!indices) return {};
  if (indices.is_array()) return {{names.embedding, read_ids(indices)}};
  std::map<std::string, std::vector<int32_t>> rows;
  for (const std::string& target : indices.keys()) {
    if (!is_target(names.embedding, target) && !is_target(names.head, target))
      indices[target].fail("this is neither the embedding nor the head");
    rows[is_target(names.embedding, target) ? names.embedding : names.head] = read_ids(indices[target]);
  }
  if (base.head.tied && rows.contains(names.head)) {
    if (rows[names.head] != rows[names.embedding]) indices.fail("it gives tied tables different rows");
    rows.erase(names.head);
  }
  return rows;
}

bool unties_tables(const Json& config, const Architecture& base) {
  const Json saved = config["modules_to_save"];
  bool saves_a_table = false;
  bool stays_tied = false;
  for (const Json& module : saved ? saved.items() : std::vector<Json>()) {
    const std::string name = module.string();
    saves_a_table |= is_target(base.names.embedding, name) || is_target(base.names.head, name);
    // PEFT knows the tables by these two names only.
    stays_tied |= config["ensure_weight_tying"].boolean_or(false) &&
                  (is_target(name, "embed_tokens") || is_target(name, "lm_head"));
  }
  const Json targets = config["target_modules"];
  const auto is_head = [&](const Json& target) { return is_target(base.names.head, target.string()); };
  const bool adapts_head = targets.is_array() && std::ranges::any_of(targets.items(), is_head);
  return base.head.tied && (adapts_head || (saves_a_table && !stays_tied));
}

}  // namespace

AdapterConfig::AdapterConfig(const fs::path& path, const Architecture& base) {
  const Json config = Json::read(path, "use a plain LoRA adapter, or merge this one with PEFT's merge_and_unload");
  refuse_other_methods(config);
  token_rows = read_token_rows(config["trainable_token_indices"], base);
  unties = unties_tables(config, base);
  std::set<int32_t> tokens;
  for (const auto& [table, ids] : token_rows) tokens.insert(ids.begin(), ids.end());
  lora = {.rank = read_size(config["r"], 8),
          .alpha = read_scale(config["lora_alpha"], 8),
          .rank_stabilised = config["use_rslora"].boolean_or(false),
          .tokens = {tokens.begin(), tokens.end()}};
  doubles_experts_rank = doubles_for_experts(config["rank_pattern"], static_cast<double>(lora.rank), base);
  if (doubles_for_experts(config["alpha_pattern"], config["lora_alpha"].number_or(8), base) != doubles_experts_rank)
    config["alpha_pattern"].fail("it must change alpha as rank_pattern changes the rank");
  const Json parameters = config["target_parameters"];
  for (const Json& name : parameters ? parameters.items() : std::vector<Json>())
    adapts_experts_down |= is_target(name.string(), "down_proj");
}

std::string base_hashes_text(const TensorHashes& hashes) {
  const nlohmann::json file = {
      {"format", "trireme-base-hashes"}, {"format_version", kBaseHashesVersion}, {"tensors", hashes_as_json(hashes)}};
  return file.dump(2) + "\n";
}

TensorHashes read_base_hashes(const fs::path& path) {
  const Json file = Json::read(path, "restore the file, or remove it to use the adapter on any base");
  if (const Json version = file["format_version"]; version.integer() > kBaseHashesVersion) {
    version.fail(fmt::format("it is {}, and this Trireme reads up to {}", version.shown(), kBaseHashesVersion),
                 "use the later Trireme that wrote it");
  }
  return read_hashes(file["tensors"]);
}

}  // namespace trireme

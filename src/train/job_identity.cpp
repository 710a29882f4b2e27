#include "train/job_identity.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/wording.h"
#include "job/job_file.h"
#include "train/checkpoint/former_defaults.h"

namespace trireme {
namespace {

// A name that ends in a dot stands for its section.
bool is_among(std::string_view key, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(
      names, [&](std::string_view name) { return name.ends_with('.') ? key.starts_with(name) : key == name; });
}

bool sets_memory(std::string_view key) { return is_among(key, {"parallel.", "train.microbatch_tokens"}); }

bool may_differ(std::string_view key) {
  return names_a_place(key) || sets_memory(key) ||
         is_among(key, {"model.verify_base", "train.duration", "train.device", "train.deterministic",
                        "train.stall_timeout", "eval.", "metrics.", "checkpoint.", "export.", "output"});
}

std::map<std::string, std::string> by_key(const Job& job) {
  std::map<std::string, std::string> values;
  for (Setting& setting : settings_of(job)) values[setting.key] = std::move(setting.value);
  return values;
}

// A key that is newer than the record had its default.
std::map<std::string, std::string> completed(const JobRecord& record) {
  std::map<std::string, std::string> values = record.settings;
  Job defaults;
  if (const auto name = values.find("optimizer.name"); name != values.end())
    apply_override(defaults, "optimizer.name=" + name->second);  // some defaults follow it
  values.merge(by_key(defaults));
  return values;
}

void keep_former_defaults(Job& job, const JobRecord& earlier) {
  for (const FormerDefault& former : kFormerDefaults) {
    const auto recorded = earlier.settings.find(std::string(former.key));
    if (earlier.started_in_version <= former.until && !job.origins.contains(former.key) &&
        recorded != earlier.settings.end() && recorded->second == former.value)
      apply_override(job, recorded->first + "=" + recorded->second);
  }
}

// An importer now unties the tables that PEFT would. A run that began with them tied goes on so.
void keep_tables_tied(Job& job, const JobRecord& earlier) {
  const auto recorded = earlier.settings.find("model.config");
  if (earlier.started_in_version > 1 || !job.model.lora || job.model.config.empty() ||
      recorded == earlier.settings.end())
    return;
  nlohmann::json changes = nlohmann::json::parse(job.model.config);
  changes.erase("tie_word_embeddings");
  if (job.model.freeze.empty() || recorded->second != (changes.empty() ? "null" : changes.dump())) return;
  apply_override(job, recorded->first + "=" + recorded->second);
}

// An importer now spells out what a data key's former default gave it. The hash of the samples settles such a case.
bool is_judged_by_samples(std::string_view key, const JobRecord& earlier) {
  return key.starts_with("data.") && std::ranges::any_of(kFormerDefaults, [&](const FormerDefault& former) {
           return former.key == key && earlier.started_in_version <= former.until;
         });
}

// A scorer's program may be mended, moved or given more time.
bool is_still_a_command(std::string_view value, std::string_view before) {
  return value.starts_with("{command: ") && before.starts_with("{command: ");
}

// Importers set these for any model. A run that began before there were such keys had no experts.
bool is_for_experts_and_newer(const std::string& key, const JobRecord& earlier) {
  return is_among(key, {"model.expert_adapters", "model.balancing_loss"}) && !earlier.settings.contains(key);
}

}  // namespace

std::string as_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

bool names_a_place(std::string_view key) {
  return is_among(key,
                  {"model.source", "model.tokenizer", "data.train", "data.eval", "data.cache", "data.chat_template"});
}

void keep_earlier_choices(Job& job, const JobRecord& earlier) {
  keep_former_defaults(job, earlier);
  keep_tables_tied(job, earlier);
  std::map<std::string, std::string> before = completed(earlier);
  for (const auto& [key, value] : by_key(job)) {
    if (value == "auto" && (!may_differ(key) || key.starts_with("export.")))
      apply_override(job, key + "=" + before[key]);
  }
  // The job may name the run's folder, whose newest checkpoint is another by now.
  const Json from = Json::parse(before["train.from"], "train.from", "start afresh with --overwrite");
  if (from && !job.train.from.empty() && from.string().starts_with((fs::path(job.train.from) / "").string()))
    job.train.from = from.string();
}

std::optional<Job> with_earlier_memory_settings(Job job, int ranks, const JobRecord& earlier) {
  if (ranks != earlier.ranks) return std::nullopt;
  std::map<std::string, std::string> before = completed(earlier);
  for (const auto& [key, value] : by_key(job)) {
    if (!sets_memory(key) || value == before[key]) continue;
    if (value != "auto") return std::nullopt;
    apply_override(job, key + "=" + before[key]);
  }
  return job;
}

void require_same_job(const Job& job, const std::map<std::string, std::string>& fingerprints, const JobRecord& earlier,
                      const std::string& folder) {
  std::map<std::string, std::string> before = completed(earlier);
  std::vector<std::string> differences;
  for (const auto& [key, value] : by_key(job)) {
    if (may_differ(key) || value == before[key] || before[key] == "auto" || is_judged_by_samples(key, earlier) ||
        is_for_experts_and_newer(key, earlier) || is_still_a_command(value, before[key]))
      continue;
    differences.push_back(fmt::format("{} was {}, and is now {}", key, shorten(before[key], 200), shorten(value, 200)));
  }
  bool has_other_weights = false;
  for (const auto& [what, value] : fingerprints) {
    const auto found = earlier.fingerprints.find(what);
    if (what == fingerprint::kEvaluationData || found == earlier.fingerprints.end() || found->second == value) continue;
    if (what == fingerprint::kWeights && !job.model.verify_base) continue;
    has_other_weights |= what == fingerprint::kWeights;
    differences.push_back(fmt::format("{} had {}, and now has {}", what, found->second, value));
  }
  if (differences.empty()) return;
  std::string list;
  for (const std::string& difference : differences) list += "\n  " + difference;
  throw InputError(
      folder, "it holds an earlier run of a different job" + list,
      std::string("choose another folder with output=... (and train.from=... to start from its weights), or replace "
                  "it with --overwrite") +
          (has_other_weights ? "; model.verify_base=false accepts other weights" : ""));
}

void check_starting_weights(const JobRecord& record, const WeightSource& weights, const Job& job) {
  const auto found = record.fingerprints.find(fingerprint::kWeights);
  if (!job.model.verify_base || found == record.fingerprints.end() ||
      found->second == "hash " + as_hex(weights.fingerprint()))
    return;
  throw InputError(job.train.from.empty() ? job.model.source : job.train.from,
                   "these are not the weights that the checkpoint's run started from and kept frozen",
                   "restore those, name their new place with model.source=... or train.from=..., or accept these with "
                   "model.verify_base=false");
}

}  // namespace trireme

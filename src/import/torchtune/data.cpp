#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "import/torchtune/data_sets.h"
#include "import/torchtune/sections.h"
#include "import/torchtune/tokenizer.h"

namespace trireme::import::torchtune {
namespace {

using Obstacle = DatasetFiles::Obstacle;

Yaml files_of(const DataSet& set) { return Yaml::list({set.found.files.begin(), set.found.files.end()}); }

bool reads_like(const DataSet& set, const DataSet& other) { return set.row == other.row && set.column == other.column; }

Yaml as_named_set(const DataSet& set) {
  Yaml::Entries entries = {{"files", files_of(set)}};
  if (!set.found.slice.empty()) entries.emplace_back("rows", set.found.slice);
  entries.emplace_back(set.row.empty() ? "columns" : "template",
                       set.row.empty() ? Yaml::map({{"text", set.column}}) : Yaml::map({{"row", set.row}}));
  return Yaml::map(entries);
}

// `key` is data.train or data.eval. The section's own way to read rows is that of `first`.
void translate_sources(Translation& t, const std::string& key, std::span<const DataSet> sets, const DataSet& first) {
  bool is_here = !t.override_of(key);
  for (const DataSet& set : sets) {
    if (set.found.obstacle == Obstacle::kNone) continue;
    is_here = false;
    if (set.found.obstacle == Obstacle::kInvalid) continue;
    t.cannot_run(
        set.section["source"].or_else(set.section["_component_"]), set.found.problem,
        fmt::format("give its rows with {0}.source=json {0}.data_files=FILE, or with {1}=FILE", set.section.key(), key),
        key);
  }
  const DataSet& only = sets.front();
  const bool is_plain = sets.size() == 1 && (reads_like(only, first) || !is_here);
  if (is_plain && !only.found.slice.empty()) t.set(key + "_rows", only.found.slice, only.section["split"]);
  if (!is_here) return;
  if (is_plain) return t.set(key, files_of(only), only.section);
  Yaml::Entries named;
  for (const DataSet& set : sets) named.emplace_back(fmt::format("set{}", named.size() + 1), as_named_set(set));
  t.set(key, Yaml::map(named), only.section, sets.size() > 1 ? "and the other sets, joined" : "");
}

// These are the job's, and not a set's.
void check_alike(std::span<const DataSet> sets, bool cuts) {
  const DataSet& first = sets.front();
  for (const DataSet& set : sets) {
    const bool same_kind = set.row.empty() == first.row.empty();
    const std::string_view difference = set.adds_eos != first.adds_eos ? "add_eos"
                                        : cuts && !same_kind           ? "how it is cut, being plain text or not"
                                        : (set.found.format == "text") != (first.found.format == "text")
                                            ? "having source: text"
                                            : "";
    if (difference.empty()) continue;
    set.section["_component_"].refuse(fmt::format("this set differs from {} in {}", first.section.key(), difference),
                                      "make the sets alike, or train on one at a time");
  }
}

void translate_rows(Translation& t, std::span<const DataSet> sets) {
  const DataSet& first = sets.front();
  t.set(first.row.empty() ? "data.columns.text" : "data.template.row", first.row.empty() ? first.column : first.row,
        first.section["_component_"]);
  t.set("data.ignore", "extras", "torchtune heeds no other field");
  const std::string& format = first.found.format;
  const bool is_shared = std::ranges::all_of(sets, [&](const DataSet& set) { return set.found.format == format; });
  const Entry unit = first.section["sample_by"];
  const std::string name = unit.choice("line paragraph document", "line");
  if (format == "text") t.set("data.text_unit", name == "document" ? "file" : name, unit);
  if (is_shared && !format.empty() && !t.override_of("data.train") && !t.override_of("data.eval"))
    t.set("data.format", format, first.section["source"]);
}

// The recipes build the validation set, but use it only if they are told how often.
std::vector<DataSet> translate_validation(Translation& t, const DataSet& first) {
  const Entry every = t["run_val_every_n_steps"];
  const Entry size = t["batch_size_val"].or_else(t["batch_size"]);
  if (!every) {
    t["dataset_val"].has_no_effect();
    t["batch_size_val"].has_no_effect();
    return {};
  }
  t.set("eval.every", fmt::format("{}ba", every.integer(1, 1)), every);
  std::vector<DataSet> sets = read_data_sets(t["dataset_val"]);
  if (sets.empty()) return {};
  translate_sources(t, "data.eval", sets, first);
  t.set("eval.batch", fmt::format("{}/rank", size.integer(1, 1)), size);
  t.set("eval.drop_last", !sets.front().packed, "torchtune takes whole batches only");
  return sets;
}

// In 0.2 the sets cut their rows, and since then the tokenizer does.
std::pair<Entry, int64_t> find_limit(Translation& t, std::span<const DataSet> sets) {
  const Entry own = t["tokenizer.max_seq_len"];
  const auto limit_of = [&](const DataSet& set) {
    const int64_t usual = set.is_alpaca && is_of_release_0_2(t) && !set.section["max_seq_len"].is_given() ? 512 : 0;
    return set.section["max_seq_len"].integer(own.integer(usual, 3), 3);
  };
  const int64_t limit = limit_of(sets.front());
  const Entry source = own.or_else(sets.front().section["max_seq_len"]);
  for (const DataSet& set : sets) {
    const int64_t other = limit_of(set) != limit ? limit : own.integer(limit, 3);
    if (limit_of(set) == other) continue;
    set.section["max_seq_len"].refuse(
        fmt::format("it cuts at {} tokens, but {} at {}", limit_of(set), source.key(), other),
        "give one length for the job");
  }
  return {source, limit};
}

}  // namespace

int64_t translate_data(Translation& t) {
  std::vector<DataSet> sets = t["datasets"] ? std::vector<DataSet>() : read_data_sets(t["dataset"]);
  if (sets.empty()) {
    translate_tokenizer(t, {}, t["tokenizer.max_seq_len"]);
    return 0;
  }
  const DataSet first = sets.front();
  for (const DataSet& set : sets) {
    if (set.is_preference != is_dpo(t)) {
      set.section["_component_"].refuse(set.is_preference ? "its rows are preferences, and the loss is not DPOLoss"
                                                          : "DPOLoss needs preferences, and these rows are none",
                                        "take the data set and the loss from one recipe's config");
    }
    if (set.packed != first.packed)
      set.section["packed"].refuse("only some of the sets are packed", "pack all or none");
  }
  translate_sources(t, "data.train", sets, first);
  for (DataSet& set : translate_validation(t, first)) sets.push_back(std::move(set));
  translate_rows(t, sets);

  const auto [source_of_limit, limit] = find_limit(t, sets);
  check_alike(sets, limit > 0);
  translate_tokenizer(t, {.is_text = first.row.empty(), .adds_eos = first.adds_eos, .limit = limit}, source_of_limit);
  if (first.packed && limit == 0)
    first.section["packed"].refuse("packed rows have no length",
                                   "add tokenizer.max_seq_len=2048, or dataset.packed=False");
  return first.packed ? limit : 0;
}

}  // namespace trireme::import::torchtune

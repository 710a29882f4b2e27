#include "import/trainer/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/wording.h"
#include "import/omegaconf.h"
#include "import/trainer/defaults.h"
#include "import/trainer/flags.h"
#include "import/trainer/rules.h"

namespace trireme::import::trainer {
namespace {

bool has_any(const Node& document, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return document.has(key); });
}

bool holds_arguments(const Node& document) {
  return has_any(document, {"model_name_or_path", "per_device_train_batch_size", "num_train_epochs", "max_steps",
                            "learning_rate", "lr_scheduler_type", "deepspeed"});
}

bool is_deepspeed_config(const Node& document) {
  const auto has_within = [&](std::string_view section, std::string_view key) {
    return document.has(section) && document.find(section)->has(key);
  };
  return has_any(document, {"zero_optimization", "train_batch_size", "train_micro_batch_size_per_gpu"}) ||
         has_within("optimizer", "type") || has_within("scheduler", "type") || has_within("bf16", "enabled") ||
         has_within("fp16", "enabled");
}

// Replaces an argument by the JSON that it is or names.
void open_json(Node& arguments, const std::string& name, std::vector<Problem>& problems) {
  Node* argument = arguments.find(name);
  if (argument == nullptr || argument->kind != Node::Kind::kScalar) return;
  const Node given = std::exchange(*argument, {.name = name, .origin = argument->origin});
  if (given.text.empty()) return;
  try {
    Node json =
        given.text.starts_with('{') ? parse_value(given.text, given.origin) : read_document(expand_home(given.text));
    if (json.kind != Node::Kind::kMap)
      throw InputError("", fmt::format("'{}' is not a JSON object", shorten(given.text)), "check its quotes");
    json.name = name;
    *argument = std::move(json);
  } catch (const InputError& error) {
    problems.push_back({given.origin, "--" + name, error.what(), error.remedy()});
  }
}

// Pasted flags still name the JSON where the launch script had it, and it need not be there.
void put_config(Node& arguments, Node config, std::vector<Problem>& problems) {
  if (const Node* flag = arguments.find("deepspeed")) {
    const std::string named = flag->text;
    std::vector<Problem> ignored;
    open_json(arguments, "deepspeed", ignored);
    if (flag->kind == Node::Kind::kMap && flag->json() != config.json()) {
      problems.push_back({"command line", "--deepspeed",
                          fmt::format("'{}' and '{}' are different configs", shorten(named, 200), config.origin),
                          "give one of them"});
    }
  }
  config.name = "deepspeed";
  arguments.put(std::move(config));
}

// Transformers takes each key of `fsdp_config` with or without this.
void drop_fsdp_prefixes(Node& arguments) {
  constexpr std::string_view kPrefix = "fsdp_";
  Node* config = arguments.find("fsdp_config");
  if (config == nullptr) return;
  for (Node& entry : config->children) {
    if (entry.name.starts_with(kPrefix)) entry.name.erase(0, kPrefix.size());
  }
}

// An override may name a key of the given JSON without `deepspeed.`, unless a flag has that name.
std::string with_section(const std::string& assignment, const RuleBook& book) {
  const size_t start = assignment.starts_with('~') ? 1 : 0;
  const std::string key = assignment.substr(0, assignment.find('=')).substr(start);
  const Path within = parts_of("deepspeed." + key);
  const bool is_of_json = book.rule_for(within) != nullptr || !book.names_under(within).empty();
  return is_of_json && book.rule_for(parts_of(key)) == nullptr ? std::string(assignment).insert(start, "deepspeed.")
                                                               : assignment;
}

}  // namespace

bool recognises(const Node& document, const Launch& launch) {
  if (launch.file.empty()) return true;
  const bool is_of_another_kind = has_any(document, {"model", "data", "train", "output"});
  return !is_of_another_kind && (holds_arguments(document) || is_deepspeed_config(document));
}

std::vector<std::string> gather_arguments(Node& document, const Launch& launch, std::vector<Problem>& problems) {
  const RuleBook book(rules());
  const bool file_is_config = !launch.file.empty() && !holds_arguments(document);
  Node config;
  if (launch.file.empty() || file_is_config)
    config = std::exchange(document, {.kind = Node::Kind::kMap, .origin = document.origin});
  read_flags(launch.flags, book.names_under({}), document, problems);
  if (file_is_config) put_config(document, std::move(config), problems);

  // An override may name another JSON, or reach into one.
  const auto open_all = [&] {
    for (const char* name : {"deepspeed", "fsdp_config", "accelerator_config", "lr_scheduler_kwargs"})
      open_json(document, name, problems);
  };
  for (const std::string& given : launch.overrides) {
    const std::string assignment = file_is_config ? with_section(given, book) : given;
    if (assignment.find('.') < assignment.find('=')) open_all();
    apply_dotted_override(document, assignment);
  }
  open_all();
  drop_fsdp_prefixes(document);
  add_library_defaults(document, launch);
  return {};
}

}  // namespace trireme::import::trainer

#include "import/trainer/defaults.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.h"
#include "base/wording.h"
#include "import/trainer/sections.h"

namespace trireme::import::trainer {
namespace {

constexpr const char* kTrl = "TRL 1.21";
constexpr const char* kNeuron = "optimum-neuron 0.4";

bool is_true(const Node& flags, std::string_view name) {
  const Node* flag = flags.find(name);
  const std::string text = flag != nullptr ? lower_case(flag->text) : "";
  return text == "true" || text == "yes" || text == "1";
}

bool has_neuron_flags(const Node& flags) {
  return sets_any(flags, {"tensor_parallel_size", "pipeline_parallel_size", "zero_1", "use_xser", "kv_size_multiplier",
                          "num_local_ranks_per_step", "fuse_qkv", "recompute_causal_mask", "neuron_cc_optlevel",
                          "skip_cache_push", "disable_embedding_parallelization", "stochastic_rounding_enabled",
                          "optimizer_use_master_weights", "optimizer_use_fp32_grad_acc"});
}

// Unless the flag is given under any of its names, even as None.
void add(Node& flags, const char* library, std::initializer_list<std::string_view> names, const char* value) {
  if (std::ranges::any_of(names, [&](std::string_view name) { return flags.has(name); })) return;
  flags.put({.kind = Node::Kind::kScalar, .name = std::string(*names.begin()), .origin = library, .text = value});
}

// A DeepSpeed JSON's own value stands where the job has no flag to contradict it.
bool is_in_deepspeed(const Node& flags, std::string_view path) {
  const Node* node = flags.find("deepspeed");
  for (const std::string& part : parts_of(path)) node = node != nullptr ? node->find(part) : nullptr;
  return node != nullptr && node->text != "auto";
}

}  // namespace

bool sets_any(const Node& flags, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(
      names, [&](std::string_view name) { return flags.has(name) && flags.find(name)->kind != Node::Kind::kNull; });
}

bool has_trl_flags(const Node& flags) {
  return sets_any(flags, {"packing", "use_peft", "dataset_text_field", "dataset_train_split", "dataset_test_split",
                          "eos_token", "assistant_only_loss", "completion_only_loss"});
}

void add_library_defaults(Node& flags, const Launch& launch) {
  const Objective objective = objective_of(flags, launch);
  const bool imitates = objective == Objective::kImitation;
  const bool is_trl = script_of(flags, objective) == Script::kOther && (has_trl_flags(flags) || !imitates) &&
                      objective != Objective::kClassification;
  if (is_trl && objective != Objective::kGrpo)
    add(flags, kTrl, {"max_length", "max_seq_length", "model_max_length", "cutoff_len"}, "1024");
  // optimum-neuron's SFT config puts its own arguments before TRL's.
  if (has_neuron_flags(flags) && !sets_any(flags, {"deepspeed", "fsdp"})) {
    add(flags, kNeuron, {"per_device_train_batch_size", "per_gpu_train_batch_size"}, "1");
    if (is_true(flags, "dataloader_drop_last"))
      add(flags, kNeuron, {"per_device_eval_batch_size", "per_gpu_eval_batch_size"}, "1");
    add(flags, kNeuron, {"zero_1"}, "true");
    // Packed rows are not tied to ranks here.
    if (!is_true(flags, "packing")) add(flags, kNeuron, {"average_tokens_across_devices"}, "false");
  } else if (is_trl) {
    const char* rate = imitates ? "2e-5" : (objective == Objective::kReward ? "1e-4" : "1e-6");
    if (!is_in_deepspeed(flags, "optimizer.params.lr")) add(flags, kTrl, {"learning_rate"}, rate);
    if (!is_true(flags, "fp16") && !is_in_deepspeed(flags, "bf16.enabled")) add(flags, kTrl, {"bf16"}, "true");
    add(flags, kTrl, {"logging_steps"}, "10");
  }
}

void name_library_defaults(Translation& t) {
  for (const char* library : {kTrl, kNeuron}) {
    std::vector<std::string> added;
    for (const Node& flag : t.document().children) {
      if (flag.origin == library) added.push_back(fmt::format("--{} {}", flag.name, flag.text));
    }
    if (!added.empty())
      t.differs(fmt::format("some flags are those of {}, so its defaults are taken: {}", library, list_of(added)));
  }
}

}  // namespace trireme::import::trainer

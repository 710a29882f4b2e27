#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/strings.h"
#include "import/trainer/sections.h"
#include "import/words.h"

namespace trireme::import::trainer {
namespace {

bool offloads(Translation& t, const Entry& section, const Entry& old_switch) {
  const std::string device = section["device"].choice("none cpu nvme", "none");
  if (device == "nvme") t.differs("what DeepSpeed offloads to NVMe is kept in host memory");
  return old_switch.flag() || device != "none";
}

int64_t translate_zero(Translation& t) {
  const Entry zero = t["deepspeed.zero_optimization"];
  const int64_t stage = zero["stage"].integer(0, 0);
  t.set("parallel.zero", stage, zero["stage"]);
  const bool moves_optimizer = offloads(t, zero["offload_optimizer"], zero["cpu_offload"]);
  const bool moves_weights =
      offloads(t, zero["offload_param"], zero["cpu_offload_param"].or_else(zero["cpu_offload_params"]));
  if (moves_weights && stage == 3) {
    t.set("parallel.offload", "all", zero["offload_param"]);
  } else if (moves_optimizer && stage > 0) {
    t.set("parallel.offload", "optimizer", zero["offload_optimizer"]);
  }
  if (const Entry group = zero["mics_shard_size"]; group.integer() > 0 && stage == 3)
    t.set("parallel.shard_group", group.integer(), group);
  return stage;
}

std::optional<int> stage_of(Translation& t, const std::string& strategy) {
  if (strategy.starts_with("hybrid_shard")) {
    t.differs(
        "all ranks shard one copy; to shard within each node as FSDP's hybrid does, add "
        "parallel.shard_group=N with the ranks of a node");
  }
  if (strategy == "full_shard" || strategy == "hybrid_shard") return 3;
  if (strategy == "shard_grad_op" || strategy == "hybrid_shard_zero2") return 2;
  if (strategy == "no_shard") return 0;
  return std::nullopt;
}

// Returns whether FSDP is on.
bool translate_fsdp(Translation& t) {
  const Entry fsdp = t["fsdp"];
  const Entry config = t["fsdp_config"];
  const std::vector<std::string> options = words_in(fsdp);
  if (options.empty() || lower_case(options[0]) == "false") {
    config.has_no_effect();
    return false;
  }

  int stage = 3;
  bool offload = false;
  for (const std::string& written : options) {
    const std::string option = lower_case(written);
    if (const auto named = stage_of(t, option)) {
      stage = *named;
    } else if (option == "offload") {
      offload = true;
    } else if (option != "auto_wrap" && option != "true") {
      fsdp.refuse(fsdp.shown() + " is not valid",
                  "give full_shard, shard_grad_op, hybrid_shard, hybrid_shard_zero2 or no_shard, and perhaps offload "
                  "and auto_wrap");
    }
  }
  t.set("parallel.zero", stage, fsdp);
  if (const Entry reshard = config["reshard_after_forward"]) {
    const auto named = stage_of(t, lower_case(reshard.text()));
    t.set("parallel.zero", named ? *named : (reshard.flag() ? 3 : 2), reshard);
  }
  if (config["cpu_offload"].or_else(config["offload_params"]).flag(offload)) t.set("parallel.offload", "all", fsdp);
  return true;
}

void translate_sharding(Translation& t) {
  const bool has_fsdp = translate_fsdp(t);
  const Entry zero_1 = t["zero_1"];
  if (t["deepspeed"]) {
    const int64_t stage = translate_zero(t);
    const Entry named = t["deepspeed.zero_optimization.stage"];
    if (has_fsdp) contradict(t["fsdp"], named, "shard with FSDP or with DeepSpeed, and remove the other");
    if (zero_1.flag() && named && stage != 1) contradict(zero_1, named, "remove --zero_1");
    if (zero_1.flag() && !named) t.set("parallel.zero", 1, zero_1);
  } else if (has_fsdp) {
    if (zero_1.flag()) contradict(zero_1, t["fsdp"], "remove one of them");
  } else if (zero_1) {
    t.set("parallel.zero", zero_1.flag() ? 1 : 0, zero_1);
  }
}

int64_t translate_degree(Translation& t, std::string_view key, const Entry& degree) {
  constexpr int64_t kMostRanks = 1 << 20;  // the job refuses more
  const int64_t ranks = std::max<int64_t>(degree.integer(1, 0), 1);
  if (degree) t.set(key, ranks, degree);
  return std::min(ranks, kMostRanks);
}

void translate_recomputation(Translation& t, Script script) {
  const Entry flag = t["activation_checkpointing"].or_else(t["gradient_checkpointing"]);
  const Entry within_fsdp = t["fsdp_config.activation_checkpointing"];
  const Entry disabled = t["disable_gradient_checkpointing"];
  if (flag) t.set("parallel.recompute", flag.flag() ? "full" : "none", flag);
  if (within_fsdp.flag()) t.set("parallel.recompute", "full", within_fsdp);
  if (script == Script::kLlamaFactory && !disabled.flag()) t.set("parallel.recompute", "full", disabled);
}

}  // namespace

int64_t translate_layout(Translation& t, Script script) {
  translate_sharding(t);
  translate_recomputation(t, script);
  for (const Entry& cpu : {t["use_cpu"], t["no_cuda"]}) {
    if (cpu.flag()) t.set("train.device", "cpu", cpu);
  }
  const Entry tensor =
      agreed_number(t["deepspeed.tensor_parallel.autotp_size"], one_of(t, {"tensor_parallel_size", "tp_size"}));
  const int64_t tensor_ranks = translate_degree(t, "parallel.tensor", tensor);
  return tensor_ranks * translate_degree(t, "parallel.pipeline", t["pipeline_parallel_size"]);
}

void translate_precision(Translation& t) {
  constexpr std::string_view kNoFp16 = "fp16 is refused: there is no loss scaling here, and bf16 needs none";
  const Entry json_fp16 = t["deepspeed.fp16.enabled"];
  if (is_explicit(json_fp16) && json_fp16.flag())
    json_fp16.refuse(kNoFp16, "add deepspeed.fp16.enabled=false deepspeed.bf16.enabled=true");
  if (t["fp16"].flag()) t["fp16"].refuse(kNoFp16, "add --fp16 false --bf16 true to the flags");

  const Entry bf16 = agreed_switch(t["deepspeed.bf16.enabled"].or_else(t["deepspeed.bfloat16.enabled"]), t["bf16"]);
  t.set("train.precision", bf16.flag() ? "bf16" : "fp32", bf16);

  // The type in which the script loads the weights. DeepSpeed casts them to its own.
  const Entry dtype = one_of(t, {"dtype", "torch_dtype"});
  const std::string loaded = dtype.choice("auto float32 bfloat16 float16", "float32");
  const bool is_pure = t["pure_bf16"].flag();
  if (is_pure) t.set("train.precision", "bf16", t["pure_bf16"]);
  if (t["deepspeed"]) return dtype.has_no_effect();
  if (loaded == "float16" && !bf16.flag()) dtype.refuse(kNoFp16, fmt::format("use {} bfloat16", dtype.key()));
  if (loaded == "bfloat16") t.set("train.precision", "bf16", dtype);
  if (loaded == "auto" && !bf16.flag() && !is_pure) t.set("train.precision", "auto", dtype);
  if (is_pure || loaded != "float32")
    t.differs("master weights and the optimizer's moments are fp32, where the Trainer keeps them as they were loaded");
}

}  // namespace trireme::import::trainer

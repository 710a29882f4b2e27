// Where and how a job runs, and what it writes.

#include <fmt/format.h>

#include <array>

#include "base/wording.h"
#include "import/torchtune/sections.h"

namespace trireme::import::torchtune {
namespace {

void translate_device(Translation& t) {
  if (const Entry device = t["device"]) {
    const std::string name = device.text();
    if (name == "cpu" || name == "cuda" || name == "cuda:0") {
      t.set("train.device", name == "cpu" ? "cpu" : "cuda", device);
    } else if (!t.override_of("train.device")) {
      device.refuse(
          fmt::format("{} is refused: Trireme runs on CPUs and on NVIDIA's GPUs, one for each rank", device.shown()),
          "add device=cpu or device=cuda, and choose among GPUs with CUDA_VISIBLE_DEVICES");
    }
  }

  const Entry dtype = t["dtype"];
  if (dtype.text() == "fp16")
    return dtype.refuse("'fp16' is refused, as it is by torchtune's recipes", "add dtype=bf16");
  const std::string precision = dtype.choice("bf16 fp32", "fp32");
  t.set("train.precision", precision, dtype);
  t.set("export.dtype", precision, dtype);
  if (precision == "bf16") {
    t.differs(
        "master weights, gradients and moments are fp32; for torchtune's memory, add train.master_dtype=bf16 "
        "train.gradient_dtype=bf16 optimizer.state_dtype=bf16");
  }
}

void translate_memory(Translation& t) {
  const Entry recomputes = t["enable_activation_checkpointing"];
  const Entry mode = t["ac_mode"];
  const std::string how = mode.choice("full selective none", "none");
  if (recomputes.flag()) t.set("parallel.recompute", "full", recomputes);
  if (how != "none") t.set("parallel.recompute", how, mode);
  const Entry offloads = t["fsdp_cpu_offload"].or_else(t["fsdp.cpu_offload"]);
  if (offloads.flag()) t.set("parallel.offload", "all", offloads);
}

void translate_mesh(Translation& t) {
  constexpr int64_t kMostRanks = 1 << 20;
  const Entry tensor_entry = t["tensor_parallel_dim"];
  const Entry shards_entry = t["data_parallel_shard_dim"];
  const Entry replicas_entry = t["data_parallel_replicate_dim"];
  const int64_t tensor = tensor_entry.integer(1, 1);
  const int64_t shards = shards_entry.integer(-1, -1);
  const int64_t replicas = replicas_entry.integer(1, 1);
  if (tensor > 1) t.set("parallel.tensor", tensor, tensor_entry);
  if (shards > 0) t.set("parallel.shard_group", shards, shards_entry);

  const int ranks = t.launch().ranks;
  if (ranks == 0 || (shards <= 0 && replicas == 1) || tensor > kMostRanks || t.override_of("parallel.tensor")) return;
  const int64_t left = replicas <= ranks && ranks % (tensor * replicas) == 0 ? ranks / (tensor * replicas) : 0;
  if (left == 0 || (shards > 0 && shards != left)) {
    (shards > 0 ? shards_entry : replicas_entry)
        .refuse(fmt::format("{} replicas of {} shards with tensor_parallel_dim {} do not make the launch's {} ranks",
                            replicas, shards > 0 ? std::to_string(shards) : "any number of", tensor, ranks),
                "change --ranks, or add data_parallel_shard_dim=-1 data_parallel_replicate_dim=1");
  } else if (shards <= 0) {
    t.set("parallel.shard_group", left, replicas_entry, "the ranks of each replica");
  }
}

void translate_outputs(Translation& t) {
  const Entry folder = t["output_dir"].or_else(t["checkpointer.output_dir"]);
  if (folder) t.set("output", absolute_path(folder.text()), folder);
  t.differs("the final model goes to model/ in the output folder; run again, the job resumes unless given --overwrite");
  if (const Node* logger = t["metric_logger._component_"].node())
    t.asks_for_loggers(std::array{shorten(parts_of(logger->text).back())});

  const Entry every = t["save_every_n_steps"];
  t.set("checkpoint.every", every ? fmt::format("{}ba", every.integer(1, 1)) : "1ep", every);
  const Entry keep = t["checkpointer.keep_last_n_checkpoints"];
  t.set("checkpoint.keep", keep ? Yaml(keep.integer(1, 1)) : Yaml("all"), keep);
  const Entry in_background = t["enable_async_checkpointing"];
  if (in_background.flag()) t.set("checkpoint.background", true, in_background);

  t.set("metrics.speed_window", t["log_every_n_steps"].integer(1, 1), t["log_every_n_steps"]);
  const Entry memory = t["log_peak_memory_stats"];
  if (memory.flag()) t.set("metrics.memory", true, memory);
}

}  // namespace

void translate_run(Translation& t) {
  translate_device(t);
  translate_memory(t);
  translate_mesh(t);
  translate_outputs(t);
}

}  // namespace trireme::import::torchtune

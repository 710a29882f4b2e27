#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "import/foundry/sections.h"

namespace trireme::import::foundry {
namespace {

void translate_precision(Translation& job) {
  const Entry entry = job["precision"];
  const std::string precision = entry.text("amp_bf16");
  if (precision == "amp_bf16" || precision == "fp32") {
    job.set("train.precision", precision == "fp32" ? "fp32" : "bf16", entry);
  } else {
    entry.refuse(fmt::format("matmuls are made in bf16 or fp32, not in {}", entry.shown()), "give precision=amp_bf16");
  }
  const Entry mixed = job["fsdp_config.mixed_precision"];
  const std::string reduction = mixed.is_map() ? mixed["reduce_dtype"].text() : mixed.text();
  mixed.accept();
  if (precision != "fp32" && (reduction == "PURE" || reduction.ends_with("16")))
    job.differs("gradients are summed over the ranks in fp32, and not in bf16 as fsdp_config.mixed_precision has it");
}

// Foundry cuts each rank's share of the batch into microbatches.
void translate_microbatches(Translation& job, const Batch& batch) {
  const Entry size = job["device_train_microbatch_size"];
  const int64_t share = divide_up(batch.rows, std::max(job.launch().ranks, 1));
  const bool is_automatic = size.text("auto") == "auto";
  const int64_t rows = is_automatic ? share : std::min(size.integer(1, 1), share);
  const double tokens = static_cast<double>(rows) * static_cast<double>(batch.row_length);
  job.set("train.microbatch_tokens", is_automatic ? "auto" : fmt::format("{:.0f}", tokens), size,
          is_automatic ? "" : "times max_seq_len");

  const Entry by_tokens = job["accumulate_train_batch_on_tokens"];
  if (by_tokens.flag(true)) return;
  if (batch.packed) {
    by_tokens.refuse("a mean over packed rows needs Foundry's own packing",
                     "give accumulate_train_batch_on_tokens=true");
    return;
  }
  job.set("train.loss_group", rows, by_tokens, "the loss is a mean of the microbatches' means");
  if (job.launch().ranks > 1 && rows > 1)
    job.differs("a microbatch's mean is over consecutive samples; Foundry deals them out to the ranks in turn");
}

// The mesh decides whether sharding is hybrid, whatever the strategy's name.
void translate_mesh(Translation& job, const Entry& fsdp, bool shards) {
  const int64_t ranks = job.launch().ranks;
  const int64_t data_ranks = ranks / job["tp_config.tensor_parallel_degree"].integer(1, 1);
  const std::vector<Entry> mesh = fsdp["device_mesh"].children();
  fsdp["device_mesh"].accept();
  const Entry group = mesh.size() == 2 ? mesh[1] : fsdp["data_parallel_shard_degree"];
  const Entry replicas = mesh.size() == 2 ? mesh[0] : fsdp["data_parallel_replicate_degree"];
  const int64_t size = group.integer(-1, -1);
  const int64_t count = replicas.integer(-1, -1);
  if (!shards || ranks == 1) return;
  if (size > 0 && count > 0 && ranks > 0 && (data_ranks % size != 0 || data_ranks / size != count)) {
    replicas.refuse(fmt::format("{} replicas of {} shards do not make {} data-parallel ranks", count, size, data_ranks),
                    "remove one of the two degrees, or change the number of ranks");
  } else if (size > 0) {
    job.set("parallel.shard_group", size, group);
  } else if (count > 1 && data_ranks >= count) {
    job.set("parallel.shard_group", data_ranks / count, replicas, "the ranks, divided by it");
  } else if (count > 1) {
    job.differs("without --ranks the number of replicas gives no parallel.shard_group, so all ranks are one group");
  }
}

void translate_fsdp(Translation& job, const Entry& fsdp) {
  const Entry entry = fsdp["sharding_strategy"];
  const std::string strategy =
      entry.choice("FULL_SHARD SHARD_GRAD_OP NO_SHARD HYBRID_SHARD _HYBRID_SHARD_ZERO2", "FULL_SHARD");
  const int zero = strategy == "NO_SHARD" ? 0 : (strategy.ends_with("_SHARD") ? 3 : 2);
  if (job.launch().ranks != 1) job.set("parallel.zero", zero, entry);
  translate_mesh(job, fsdp, zero > 0);

  const Entry recomputes = fsdp["activation_checkpointing"];
  if (fsdp["activation_cpu_offload"].flag()) {
    recomputes.accept();
    job.set("parallel.recompute", "full", fsdp["activation_cpu_offload"]);
    job.differs("activations are recomputed, but what is kept of them stays on the device");
  } else {
    job.set("parallel.recompute", recomputes.flag() ? "full" : "none", recomputes);
  }
  if (fsdp["cpu_offload"].flag()) job.set("parallel.offload", "all", fsdp["cpu_offload"]);
}

}  // namespace

// With one rank, Foundry drops its sharding and its tensor parallelism.
void translate_layout(Translation& job, const Batch& batch) {
  translate_precision(job);
  translate_microbatches(job, batch);
  if (job["fsdp_config"]) translate_fsdp(job, job["fsdp_config"]);

  const Entry degree = job["tp_config.tensor_parallel_degree"];
  job["tp_config.strategy"].choice("ffn");
  if (degree.integer(1, 1) == 1 || job.launch().ranks == 1) return;
  job.set("parallel.tensor", degree.integer(), degree);
  job.differs("tensor parallelism splits attention and the vocabulary too, and not only the MLPs");
}

}  // namespace trireme::import::foundry

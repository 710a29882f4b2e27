#include "job/glossary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace trireme {
namespace {

constexpr auto kGlossary = std::to_array<GlossaryEntry>({
    {"Gradient accumulation", "gradient_accumulation_steps gradient_accumulation grad_accum accumulate_grad_batches",
     "train.batch",
     "It is the whole batch of one update; gradients are accumulated over as many microbatches as it takes"},
    {"Batch size", "batch_size global_batch_size train_batch_size global_train_batch_size", "train.batch",
     "In samples, or in tokens as 65536tok; it is the same on any number of GPUs"},
    {"Batch size per device",
     "per_device_train_batch_size micro_batch_size train_micro_batch_size_per_gpu device_train_microbatch_size",
     "train.microbatch_tokens",
     "It changes only memory and speed, and auto takes the largest that fits; train.batch is the size of an update"},
    {"Epochs and steps", "num_train_epochs num_epochs epochs max_steps max_train_steps max_duration", "train.duration",
     "As 3ep or 500ba"},
    {"Learning rate", "learning_rate", "optimizer.lr", "It is the peak of the schedule"},
    {"Scheduler", "lr_scheduler lr_scheduler_type scheduler", "schedule.name", "As cosine, linear or constant"},
    {"Warm-up", "warmup_steps warmup_ratio num_warmup_steps", "schedule.warmup",
     "As 100ba, or 0.03dur for a share of the run"},
    {"Gradient clipping", "max_grad_norm gradient_clipping clip_grad_norm", "train.clip_norm",
     "It bounds the norm of all gradients together"},
    {"Mixed precision", "bf16 fp16 mixed_precision amp torch_dtype", "train.precision",
     "auto is bf16 where that is fast, with master weights in fp32; there is no fp16"},
    {"8-bit Adam", "optim adamw_8bit paged_adamw_8bit", "optimizer.state_dtype",
     "bf16 halves the moments; optimizer.name chooses the optimizer"},
    {"FSDP, DeepSpeed and ZeRO", "fsdp fsdp_config sharding_strategy deepspeed zero_stage zero_optimization",
     "parallel.zero", "3 is FSDP's full sharding, and auto takes the least that fits"},
    {"Hybrid sharding (HSDP)", "hsdp hybrid_shard", "parallel.shard_group", "The number of ranks that share one copy"},
    {"Tensor parallelism", "tp_size tensor_parallel_size tensor_parallel_dim", "parallel.tensor",
     "It also splits the sequence between the matmuls"},
    {"Pipeline parallelism", "pp_size pipeline_parallel_size", "parallel.pipeline", "The number of stages"},
    {"CPU offload", "cpu_offload offload_optimizer offload_param fsdp_cpu_offload", "parallel.offload",
     "optimizer, or all"},
    {"Activation checkpointing",
     "gradient_checkpointing activation_checkpointing enable_activation_checkpointing activation_offloading",
     "parallel.recompute", "auto takes the least that fits, of none, selective, full and offload"},
    {"LoRA",
     "use_peft peft peft_config adapter lora_r lora_rank lora_alpha lora_dropout target_modules lora_target_modules",
     "model.lora", "As {rank: 16, alpha: 32, dropout: 0, targets: all}"},
    {"QLoRA", "load_in_4bit qlora quantization quantization_bit quantization_config bnb_4bit_quant_type",
     "model.quantize", "nf4, beside model.lora"},
    {"Modules to save", "modules_to_save lora_modules_to_save", "model.freeze",
     "A pattern with a leading ! trains in full, beside the adapters"},
    {"Base model", "model_name_or_path model_name base_model pretrained_model_name_or_path", "model.source",
     "A folder or a Hub name"},
    {"Data set", "dataset datasets dataset_name train_file data_path", "data.train", "Files, a folder or a glob"},
    {"Validation split", "val_set_size val_size test_size validation_split_percentage", "data.held_out",
     "Or name other files in data.eval"},
    {"Sequence length", "max_seq_length max_seq_len sequence_len cutoff_len block_size model_max_length",
     "data.max_length", "In tokens"},
    {"Packing", "packing sample_packing", "train.batch",
     "Samples are always packed, and never attend to each other; give the batch in tokens to fill each update alike"},
    {"Training on completions only", "train_on_inputs train_on_prompt assistant_only_loss completion_only_loss",
     "data.targets.prompts", "By default, only the answers are targets"},
    {"Saving", "save_steps save_strategy save_interval", "checkpoint.every", "As 500ba or 30min"},
    {"Checkpoints to keep", "save_total_limit", "checkpoint.keep", "A number, or all"},
    {"Best model", "load_best_model_at_end", "checkpoint.keep_best", "The run then exports its best checkpoint"},
    {"Resuming", "resume_from_checkpoint resume autoresume", "output",
     "The same command resumes the run in that folder; train.from starts a new one from a checkpoint"},
    {"Output folder", "output_dir save_folder", "output", "It gets model/, the checkpoints and the metrics"},
    {"Evaluating", "eval_steps eval_strategy evaluation_strategy eval_interval", "eval.every", "As 100ba or 1ep"},
    {"Evaluation's batch size", "eval_batch_size per_device_eval_batch_size", "eval.batch",
     "It has no effect on speed or memory, so few jobs need it"},
    {"Early stopping", "early_stopping_patience", "eval.patience", "In evaluations without a gain"},
    {"Logging", "logging_steps report_to", "metrics.print_every",
     "Every update goes to metrics.jsonl and to TensorBoard's files in any case"},
});

}  // namespace

std::span<const GlossaryEntry> glossary() { return kGlossary; }

std::optional<std::string> remedy_for_foreign_key(std::string_view name) {
  // A section may stand for the start of their key, as in eval.batch_size.
  for (std::string word : {lower_case(name), lower_case(name.substr(name.rfind('.') + 1))}) {
    std::ranges::replace_if(
        word, [](char c) { return c == '-' || c == '.'; }, '_');
    for (const GlossaryEntry& entry : kGlossary) {
      if (std::ranges::count(split(entry.their_keys, " "), word) > 0)
        return fmt::format("did you mean {}? {}. See docs/glossary.md", entry.key, entry.note);
    }
  }
  return std::nullopt;
}

}  // namespace trireme

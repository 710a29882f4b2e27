#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "import/trainer/sections.h"

namespace trireme::import::trainer {
namespace {

// So that products of these fit.
constexpr int64_t kMostRows = 1 << 20;

struct Batch {
  Entry microbatch;
  Entry accumulation;
  int64_t rows;  // of a microbatch
  int64_t microbatches;

  int64_t per_rank() const { return rows * microbatches; }
};

int64_t count_in(const Entry& entry, int64_t fallback) {
  const int64_t count = entry.integer(fallback, 1);
  if (count > kMostRows) entry.refuse(entry.shown() + " is too large", fmt::format("give at most {}", kMostRows));
  return std::min(count, kMostRows);
}

Batch read_batch(Translation& t) {
  const Entry microbatch = agreed_number(t["deepspeed.train_micro_batch_size_per_gpu"],
                                         t["per_gpu_train_batch_size"].or_else(t["per_device_train_batch_size"]));
  const Entry accumulation =
      agreed_number(t["deepspeed.gradient_accumulation_steps"], t["gradient_accumulation_steps"]);
  return {microbatch, accumulation, count_in(microbatch, 8), count_in(accumulation, 1)};
}

// The Trainer wants the product of its flags. With none of them, DeepSpeed derives the factor that the JSON lacks.
void check_total(Translation& t, const Entry& total, const Batch& batch, int64_t data_ranks) {
  const bool has_flags =
      t["per_device_train_batch_size"] || t["per_gpu_train_batch_size"] || t["gradient_accumulation_steps"];
  const bool has_both_factors = has_flags || (batch.microbatch && batch.accumulation);
  const int64_t rows = has_flags || batch.microbatch ? batch.rows : 1;
  const int64_t product = rows * batch.microbatches * std::max<int64_t>(data_ranks, 1);
  const int64_t wanted = total.integer(product, 1);
  const bool is_whole = has_both_factors && data_ranks > 0;
  if (is_whole ? wanted == product : wanted % product == 0) return;
  const std::string on_ranks = data_ranks > 0 ? " x " + count_of(data_ranks, "data-parallel rank") : "";
  total.refuse(
      fmt::format("{} is not {}{}, which is {} {} x {} {}{}", total.shown(), is_whole ? "" : "a multiple of ", product,
                  batch.microbatch.key(), rows, batch.accumulation.key(), batch.microbatches, on_ranks),
      fmt::format("make them agree, or add {}=auto to follow the flags", total.key()));
}

void translate_size(Translation& t, const Batch& batch, int64_t data_ranks, int64_t packed_length) {
  const Entry total = t["deepspeed.train_batch_size"];
  const bool is_fixed = is_explicit(total);
  if (is_fixed) check_total(t, total, batch, data_ranks);
  const int64_t rows = is_fixed ? count_in(total, 1) : batch.per_rank();
  const std::string size =
      packed_length > 0 ? fmt::format("{}tok", rows * std::min(packed_length, kMostRows)) : std::to_string(rows);
  if (is_fixed) {
    t.set("train.batch", size, total);
  } else {
    t.set("train.batch", size + "/rank", batch.microbatch,
          fmt::format("{} a microbatch, and {} an update", count_of(batch.rows, "row"), batch.microbatches));
  }
  if (packed_length > 0)
    t.differs("a batch of packed rows is taken as a batch of as many tokens, and attention stays within each sample");
}

// GRPO's flags count completions, and train.batch counts prompts.
void translate_groups(Translation& t, const Batch& batch, int64_t data_ranks) {
  const int64_t generations = count_in(t["num_generations"], 8);
  const bool is_whole_on_a_rank = batch.per_rank() % generations == 0;
  const int64_t completions = batch.per_rank() * (is_whole_on_a_rank ? 1 : std::max<int64_t>(data_ranks, 1));
  if (completions % generations != 0) {
    return batch.microbatch.refuse(fmt::format("an update's {} are no multiple of --num_generations {}",
                                               count_of(completions, "completion"), generations),
                                   "change one of them, or give the job its --ranks");
  }
  t.set("train.batch", fmt::format("{}{}", completions / generations, is_whole_on_a_rank ? "/rank" : ""),
        batch.microbatch, "in prompts");
  t.set("data.drop_last", true, "TRL takes whole batches of prompts only");
  for (const char* idle : {"dataloader_drop_last", "per_device_eval_batch_size"}) t[idle].has_no_effect();
}

void translate_averaging(Translation& t, const Batch& batch, int64_t data_ranks, bool is_packed) {
  const Entry across_ranks = t["average_tokens_across_devices"];
  if (!across_ranks.flag(true) && data_ranks != 1) {
    if (is_packed) return across_ranks.refuse("packed rows are not tied to ranks here", "remove it");
    t.set("train.loss_group", batch.per_rank(), across_ranks, "the mean of the ranks' means");
    if (batch.microbatches > 1)
      t.differs("a rank's share of a batch is consecutive samples, where the Trainer deals microbatches in turn");
  }
  if (!is_packed && (batch.microbatches > 1 || data_ranks != 1)) {
    t.differs(fmt::format(
        "loss and epochs are counted as in Transformers 5. Before 4.46 the loss was the mean of the microbatches' "
        "means, which train.loss_group={} gives, and an epoch's updates were rounded down",
        batch.rows));
  }
}

void translate_last_batch(Translation& t, const Batch& batch, int64_t data_ranks, bool is_packed) {
  const Entry drop_last = t["dataloader_drop_last"];
  const Entry eval_rows = t["per_gpu_eval_batch_size"].or_else(t["per_device_eval_batch_size"]);
  if (!drop_last.flag()) {
    eval_rows.has_no_effect();
    if (data_ranks != 1) t.differs("no sample is repeated to fill an epoch's last batch on every rank");
  } else if (is_packed) {
    eval_rows.has_no_effect();
    t.set("data.drop_last", true, drop_last);
  } else {
    t.set("train.epoch_multiple", fmt::format("{}/rank", batch.rows), drop_last, "only a short microbatch is dropped");
    t.set("eval.batch", fmt::format("{}/rank", count_in(eval_rows, 8)), eval_rows);
    t.set("eval.drop_last", true, drop_last);
  }
}

void translate_order(Translation& t) {
  const Entry strategy = t["train_sampling_strategy"];
  const std::string order = strategy.choice("random sequential group_by_length batch_rebalance", "random");
  const bool stays = t["disable_shuffling"].flag() || !t["shuffle_dataset"].flag(true);
  const bool is_grouped = t["group_by_length"].flag();
  if (order == "sequential" || stays) {
    t.set("data.shuffle", false, stays ? t["disable_shuffling"] : strategy);
  } else if (order != "random" || is_grouped) {
    t.differs("the shuffle order is Trireme's own, and not by length: samples are packed, so there is no padding");
  } else {
    t.differs("the shuffle order is Trireme's own");
  }

  const Entry seed = t["data_seed"].or_else(t["seed"]);
  t.set("train.seed", seed.integer(42), seed);
  if (seed.integer(42) != t["seed"].integer(42))
    t.differs("--data_seed also seeds dropout and new weights, in place of --seed");
  if (t["full_determinism"].flag()) t.set("train.deterministic", true, t["full_determinism"]);
}

void translate_duration(Translation& t) {
  const Entry epochs = t["num_train_epochs"];
  if (const int64_t updates = t["max_steps"].integer(-1); updates > 0) {
    t.set("train.duration", fmt::format("{}ba", updates), t["max_steps"]);
    epochs.has_no_effect();
  } else {
    t.set("train.duration", fmt::format("{}ep", epochs.number(3)), epochs);
  }
  t.set("schedule.rounding", "ceil", "shares of an epoch or of the run are counted in updates, and rounded up");
}

}  // namespace

void translate_batches(Translation& t, Objective objective, int64_t model_ranks, int64_t packed_length) {
  const int64_t data_ranks = t.launch().ranks / model_ranks;  // 0 if it is not known
  const Batch batch = read_batch(t);
  if (objective == Objective::kGrpo) {
    translate_groups(t, batch, data_ranks);
  } else {
    translate_size(t, batch, data_ranks, packed_length);
    if (objective == Objective::kImitation) translate_averaging(t, batch, data_ranks, packed_length > 0);
    translate_last_batch(t, batch, data_ranks, packed_length > 0);
  }
  translate_order(t);
  translate_duration(t);
}

}  // namespace trireme::import::trainer

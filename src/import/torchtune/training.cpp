#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "import/peft_behaviour.h"
#include "import/torchtune/sections.h"

namespace trireme::import::torchtune {
namespace {

constexpr std::string_view kUseAdamW = "use optimizer=torch.optim.AdamW";

bool has_low_bit_moments(const Component& optimizer) {
  constexpr std::array<std::string_view, 4> kNames = {"AdamW8bit", "PagedAdamW8bit", "AdamW4bit", "AdamWFp8"};
  return std::ranges::count(kNames, optimizer.name) > 0;
}

bool is_adamw(const Component& optimizer) {
  // Paging and offloading move the state, and leave the arithmetic alone.
  constexpr std::array<std::string_view, 5> kNames = {"AdamW", "AdamW32bit", "PagedAdamW", "PagedAdamW32bit",
                                                      "CPUOffloadOptimizer"};
  const std::string& path = optimizer.path;
  return (path.starts_with("torch.") || path.starts_with("torchao.") || path.starts_with("bitsandbytes.")) &&
         (std::ranges::count(kNames, optimizer.name) > 0 || has_low_bit_moments(optimizer));
}

void translate_optimizer(Translation& t) {
  const Component optimizer(t["optimizer"]);
  const Entry decay = optimizer.section["weight_decay"];
  const bool is_adam = optimizer.path == "torch.optim.Adam";
  if (is_adam && decay.number() != 0)
    return optimizer.refuse("its weight decay is added to the gradient, and AdamW's is not", kUseAdamW);
  if (!is_adam && !is_adamw(optimizer))
    return optimizer.refuse("of PyTorch's optimizers, only AdamW is computed here", kUseAdamW);
  if (has_low_bit_moments(optimizer)) keep_moments_in_bf16(t, optimizer.entry);
  t.set("optimizer.name", "adamw", optimizer.entry);
  t.set("optimizer.lr", optimizer.section["lr"].number(1e-3), optimizer.section["lr"]);
  t.set("optimizer.weight_decay", decay.number(is_adam ? 0 : 0.01), decay);
  t.set("optimizer.decay", "all", "norms and biases decay too");
  if (const Entry betas = optimizer.section["betas"]) {
    std::vector<Yaml> values;
    for (const Entry& beta : betas.children()) values.emplace_back(beta.number());
    t.set("optimizer.betas", Yaml::list(values), betas);
  }
  if (const Entry epsilon = optimizer.section["eps"]) t.set("optimizer.eps", epsilon.number(), epsilon);
  if (optimizer.name == "CPUOffloadOptimizer") t.set("parallel.offload", "optimizer", optimizer.entry);

  const Entry clip = t["clip_grad_norm"];
  // An infinite limit is how a config asks for the norm to be logged.
  const bool clips = clip && clip.text().find("inf") == std::string::npos;
  if (clips && clip.number(1) <= 0)
    clip.refuse(fmt::format("{} would leave no gradient", clip.shown()), "set it to null");
  t.set("train.clip_norm", clips ? Yaml(clip.number(1)) : Yaml(std::nullopt), clip);
}

void translate_schedule(Translation& t) {
  if (!t["lr_scheduler"]) return t.set("schedule.name", "constant", "there is no lr_scheduler");
  const Component scheduler(t["lr_scheduler"]);
  if (scheduler.name != "get_cosine_schedule_with_warmup") {
    return scheduler.refuse("it is not torchtune's get_cosine_schedule_with_warmup, and Python cannot be run here",
                            "add lr_scheduler=None, and give the schedule with Trireme's schedule.* keys");
  }
  t.set("schedule.name", "cosine", scheduler.entry);
  const Entry warmup = scheduler.section["num_warmup_steps"];
  t.set("schedule.warmup", fmt::format("{}ba", warmup.required().integer(0, 0)), warmup);
  if (const Entry cycles = scheduler.section["num_cycles"]) t.set("schedule.cycles", cycles.number(0.5), cycles);
}

void translate_loss(Translation& t) {
  constexpr std::array<std::string_view, 3> kMeans = {"CrossEntropyLoss", "CEWithChunkedOutputLoss",
                                                      "LinearCrossEntropyLoss"};
  const Component loss(t["loss"]);
  if (loss.path.starts_with("torch") && std::ranges::count(kMeans, loss.name) > 0) return;
  if (!is_dpo(t)) {
    return loss.refuse("of torchtune's losses, only the next token's cross-entropy and DPOLoss are computed here",
                       "use the config of a fine-tuning or DPO recipe");
  }
  t.set("objective.name", "dpo", loss.entry);
  t.set("objective.beta", loss.section["beta"].number(0.1), loss.section["beta"]);
  const Entry reference = t["ref_checkpointer.checkpoint_dir"];
  if (reference &&
      absolute_path(reference.text() + "/") != absolute_path(t["checkpointer.checkpoint_dir"].text() + "/")) {
    reference.refuse("the reference is the model that the run starts from, and this is another folder",
                     "give it checkpointer.checkpoint_dir's value");
  }
}

void translate_batches(Translation& t, int64_t packed_length) {
  constexpr int64_t kMost = 1 << 24;  // keeps the products in range; the job refuses far less
  const Entry size = t["batch_size"];
  const int64_t microbatch = std::min(size.required().integer(1, 1), kMost);
  const int64_t accumulation = std::min(t["gradient_accumulation_steps"].integer(1, 1), kMost);
  const int64_t rows = std::min(microbatch * accumulation, kMost * 2);
  if (packed_length > 0) {
    t.set("train.batch", fmt::format("{}tok/rank", rows * std::min(packed_length, kMost)), size,
          "times gradient_accumulation_steps packed rows");
    t.differs(
        "a batch of packed rows is a batch of as many tokens, filled with whole samples, so an epoch may have fewer "
        "updates");
  } else {
    t.set("train.batch", fmt::format("{}/rank", rows), size, "times gradient_accumulation_steps");
  }

  const bool is_old = is_of_release_0_2(t);
  if (is_old && packed_length == 0 && !is_dpo(t))
    t.set("train.loss_group", microbatch, size, "torchtune 0.2 averages its microbatches' losses");
  t.set("data.drop_last", !is_old || accumulation > 1,
        is_old ? "as in torchtune 0.2" : "torchtune takes whole batches only");
  t.set("train.duration", fmt::format("{}ep", t["epochs"].required().integer(1, 1)), t["epochs"]);
  if (const Entry most = t["max_steps_per_epoch"]) t.set("train.epoch_updates", most.integer(1, 1), most);

  const Entry shuffle = t["shuffle"];
  t.set("data.shuffle", shuffle.flag(true), shuffle);
  if (shuffle.flag(true)) t.differs("the samples are shuffled in another order");
  if (const Entry seed = t["seed"]) t.set("train.seed", seed.integer(0, 0), seed);
}

}  // namespace

void translate_training(Translation& t, int64_t packed_length) {
  translate_batches(t, packed_length);
  translate_optimizer(t);
  translate_schedule(t);
  translate_loss(t);
}

}  // namespace trireme::import::torchtune

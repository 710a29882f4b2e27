#include "import/peft_behaviour.h"

#include <algorithm>

namespace trireme::import {

void keep_to_adapters(Translation& t, const Entry& from, bool is_pretrained) {
  t.set("model.trainable_tokens", std::nullopt, from, "PEFT trains no rows unless it is asked to");
  t.set("model.expert_adapters", "as_peft", from, "all-linear leaves out some families' experts");
  // With any of these there may be no adapter, or no base for it.
  const bool is_overridden =
      t.override_of("model.lora") == "null" || t.override_of("model.init") || t.override_of("train.from");
  if (is_pretrained && !is_overridden) t.set("export.lora", "adapter", from, "as PEFT saves it");
}

void untie_saved_tables(Translation& t, const Entry& from, const std::vector<std::string>& modules) {
  const auto is_table = [](const std::string& module) {
    return module.ends_with("embed_tokens") || module.ends_with("wte") || module.ends_with("lm_head");
  };
  if (std::ranges::any_of(modules, is_table))
    t.set("model.config.tie_word_embeddings", false, from, "PEFT trains a copy of each module");
}

void keep_moments_in_bf16(Translation& t, const Entry& optimizer) {
  t.set("optimizer.state_dtype", "bf16", optimizer);
  t.differs("the optimizer's moments are kept in bf16, with stochastic rounding, and are not quantised further");
}

}  // namespace trireme::import

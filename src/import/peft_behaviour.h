#pragma once

#include "import/translation.h"

namespace trireme::import {

// For the tools that train through PEFT, which trains and saves the adapters alone. `from` is what asks for LoRA.
void keep_to_adapters(Translation& t, const Entry& from, bool is_pretrained);

// PEFT trains a copy of each of its `modules_to_save`, which parts a head from the embedding that it was tied to.
void untie_saved_tables(Translation& t, const Entry& from, const std::vector<std::string>& modules);

// For an optimizer whose moments have 8 bits or fewer.
void keep_moments_in_bf16(Translation& t, const Entry& optimizer);

}  // namespace trireme::import

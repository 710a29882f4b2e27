#pragma once

// What a run must write so that other tools compute what it trained, and stop where it taught the model to. These
// look at the training samples, so Inputs must have read them.

#include <optional>
#include <vector>

#include "job/inputs.h"

namespace trireme {

// The ids that end the training samples' answers: the template's turn end, or else the tokenizer's EOS.
std::vector<int32_t> taught_end_ids(Inputs& inputs);

// The end of the template's turns, if the samples are conversations and the base model does not stop at it.
std::optional<int32_t> new_turn_end(Inputs& inputs);

// Refuses conversations whose answers do not end with one token, since Transformers can stop at nothing else.
void require_turn_end(const Job& job, Inputs& inputs);

// export.lora; for `auto`, an adapter unless PEFT would lose part of the result in loading it.
LoraExport choose_lora_export(const Job& job, Inputs& inputs);

}  // namespace trireme

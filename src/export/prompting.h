#pragma once

// What an exported model carries so that it is prompted and stopped as it was trained.

#include <cstdint>
#include <optional>
#include <vector>

#include "job/inputs.h"

namespace trireme {

enum class Prompting { kPlain, kChat, kChatWithoutThinking };

// As `add_chat_files` recorded it; nothing for a model from elsewhere.
std::optional<Prompting> recorded_prompting(const TokenizerSource& tokenizer);

// Puts the job's template in place of the model's among a tokenizer's `files`. If there is either, it records in
// tokenizer_config.json whether the samples went through it, so those must have been read.
void add_chat_files(Inputs& inputs, std::vector<TokenizerSource::Entry>& files);

}  // namespace trireme

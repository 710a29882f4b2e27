#pragma once

// An export's tokenizer may get a new EOS, but its chat template must go on writing the one that it wrote in training.

#include <string>

#include "text/chat_source.h"

namespace trireme {

// The template, with `eos_token` set to `eos` before it, if it uses that variable.
std::string with_pinned_eos(const std::string& text, const std::string& eos);

// Whether `exported` is what the above made of `original`.
bool is_pinned_copy(const ChatSource& exported, const ChatSource& original);

}  // namespace trireme

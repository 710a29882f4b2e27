#pragma once

#include <cstdint>

#include "import/translation.h"

namespace trireme::import::torchtune {

// What the job's data sets ask of the tokenizer.
struct SampleForm {
  bool is_text = false;  // plain text to continue; otherwise conversations
  bool adds_eos = true;  // to a plain text
  int64_t limit = 0;     // tokens; 0 for no cut
};

// Sets the tokenizer's files, the format of its messages, its special tokens, and how long samples are cut.
void translate_tokenizer(Translation& t, const SampleForm& form, const Entry& source_of_limit);

}  // namespace trireme::import::torchtune

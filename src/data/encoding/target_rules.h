#pragma once

#include <cstdint>
#include <vector>

#include "data/encoding/document.h"
#include "data/encoding/encoding_settings.h"
#include "data/read_options.h"

namespace trireme {

// Changes which tokens of a document are learnt, as data.targets asks.
class TargetRules {
 public:
  // A token that the tokenizer lacks is an InputError; a role that it does not fill stands for nothing.
  TargetRules(const Targets& targets, const EncodingSettings& settings);

  // For a pair or a conversation: each run of labels is a response, and each run between those is a prompt.
  void choose_turns(Document& document) const;
  // For any document: the tokens of data.targets.never are no targets.
  void exclude_tokens(Document& document) const;

 private:
  int64_t prompts_from_;
  bool last_response_only_;
  std::vector<int32_t> never_;  // in rising order
};

}  // namespace trireme

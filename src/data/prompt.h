#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/sample.h"

namespace trireme {

// What a row asks of a model, and what a scorer needs to judge the reply.
struct Prompt {
  std::vector<int32_t> ids;
  bool is_chat = false;  // the reply is an assistant's turn
  std::string question;  // the text that was asked last, for people
  std::string answer;    // the row's own; empty if it has none
  std::string row;       // as a JSON object

  // As a sample's extra words.
  std::vector<int32_t> words() const;
  // Nothing for a sample that keeps none.
  static std::optional<Prompt> of(const Sample& sample);
  static int64_t length_in(const Sample& sample) { return sample.extra.empty() ? 0 : sample.extra[0]; }
};

}  // namespace trireme

#pragma once

#include <string>
#include <vector>

namespace trireme {

// The job's `model` keys, with their defaults.
struct ModelSection {
  std::string source;  // a folder or a Hub name
  bool pretrained = true;
  std::string tokenizer;  // empty for the model's own
  std::vector<std::string> added_tokens;
};

}  // namespace trireme

#pragma once

#include <string>

namespace trireme {

// The job's `model` keys, with their defaults.
struct ModelSection {
  std::string source;  // a folder or a Hub name
  bool pretrained = true;
  std::string tokenizer;  // empty for the model's own
};

}  // namespace trireme

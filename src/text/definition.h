#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/configs.h"
#include "text/settings.h"

namespace trireme::tokenization {

// A tokenizer in the terms of a tokenizer.json, whichever files it came from. The tables are nearly all of its bytes,
// so they bypass `Json`. It may view the TokenizerSource that it was read from.
struct Definition {
  struct Token {
    std::string_view text;
    int32_t id;
  };
  struct Merge {
    std::string_view left;
    std::string_view right;
  };

  Json settings;           // with null in place of model.vocab and model.merges
  std::string model_type;  // "BPE", "Unigram", "WordLevel" or "WordPiece"
  std::vector<Token> tokens;
  std::vector<double> scores;  // of Unigram's tokens; NaN for one that no text becomes
  std::vector<Merge> merges;

  // For messages, by index in the tables.
  std::function<std::string(size_t)> place_of_token;
  std::function<std::string(size_t)> place_of_merge;

  Family family = Family::kUnknown;
  Library library = Library::kTokenizers;
  std::vector<Role> default_roles;  // for those that the configs leave open

  // Other forms have no post-processor, so they name the roles that go around a text.
  bool is_converted = false;
  std::string prefix_role;
  std::string suffix_role;

  // What the views point into, besides the source.
  std::shared_ptr<const void> document;
  std::deque<std::string> strings;
};

// Takes the first of tokenizer.json, tokenizer.model, vocab.json and vocab.txt that the source has.
Definition read_definition(const TokenizerSource& source, const Configs& configs);

}  // namespace trireme::tokenization

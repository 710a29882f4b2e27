#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trireme {

// All that defines a tokenizer, read but not yet parsed.
struct TokenizerSource {
  struct Entry {
    std::string name;  // as in a model's folder, such as "vocab.txt"
    std::string contents;
  };

  // Reads the tokenizer's files in a folder, which may have none. A file with a standard name is read with the configs
  // beside it, and no other form. Any other file stands alone, and is taken for what it holds.
  static TokenizerSource read(const fs::path& folder_or_file);

  // False if there are only configs, or no files at all.
  bool has_vocabulary() const;
  // Null if there is no such file.
  const std::string* find(std::string_view name) const;
  // The file's real path, for messages.
  std::string place_of(std::string_view name) const;

  // Changes with any file and any added token, and not with the path.
  uint64_t fingerprint() const;

  // The files from which Transformers' AutoTokenizer gives the same ids, added tokens included. None if there are none.
  // `model_eos` is the EOS of the model's config, which a tokenizer that names none is given. `new_eos` replaces any
  // EOS and becomes special, if it is an added token.
  std::vector<Entry> files_to_export(std::optional<int32_t> model_eos = {}, std::optional<int32_t> new_eos = {}) const;

  fs::path path;
  std::vector<Entry> files;  // text is in UTF-8, with no byte-order mark
  std::string model_type;    // from a config.json beside them, for a tokenizer that does not name its class
  // They get their ids as from Transformers' `add_tokens`: the next free ones, unless they have one already.
  std::vector<std::string> added_tokens;
  std::string pad_token;  // for a tokenizer that names none; it is added after them if it is new
};

// The files that belong to a tokenizer: what to fetch from the Hub before `TokenizerSource::read`.
std::span<const std::string> tokenizer_file_names();

}  // namespace trireme

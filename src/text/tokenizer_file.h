#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/json.h"

namespace trireme {

inline constexpr std::string_view kBrokenTokenizerRemedy =
    "download the file again, or write it anew with save_pretrained() in Transformers";

// A parsed tokenizer.json. Its two large tables are nearly all of its bytes, so they bypass `Json`.
class TokenizerFile {
 public:
  struct Token {
    std::string_view text;
    int32_t id;
  };
  struct Merge {
    std::string_view left;
    std::string_view right;
  };

  TokenizerFile(std::string_view contents, const fs::path& path);
  ~TokenizerFile();

  // The document, with null in place of model.vocab and model.merges.
  const Json& settings() const { return settings_; }

  // In file order. The views live as long as this object.
  std::vector<Token> vocabulary() const;
  std::vector<Merge> merges() const;

  [[noreturn]] void fail_at_token(std::string_view text, std::string_view problem) const;
  [[noreturn]] void fail_at_merge(size_t index, std::string_view problem) const;

 private:
  struct Document;

  std::unique_ptr<const Document> document_;
  Json settings_;
};

// The string `name`, which is one of `supported`. Any other is refused by name, as a `kind` ("normalizer").
const std::string& supported_name(const Json& name, std::string_view kind,
                                  std::initializer_list<std::string_view> supported);

// Refuses `setting`, which would change the result in a way that is not implemented.
[[noreturn]] void refuse_setting(const Json& setting, std::string_view problem);

// The steps of `component` in order: none if it is null, and those under `list_key` if it is a Sequence.
std::vector<Json> steps_of(const Json& component, std::string_view list_key);

int32_t read_token_id(const Json& id);
const std::string& read_character(const Json& character);

}  // namespace trireme

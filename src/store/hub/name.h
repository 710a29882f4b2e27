#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trireme {

// "owner/model@revision", where the owner and the revision are optional. Both fields are safe to use in a path.
struct HubName {
  static std::optional<HubName> parse(std::string_view text);

  std::string shown() const;  // without "@main"

  std::string repository;
  std::string revision;  // a branch, a tag or a commit
};

// Exactly `digits` lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

// Not empty, and made of ASCII letters, digits, underscores and the characters of `punctuation`.
bool is_word(std::string_view text, std::string_view punctuation);

}  // namespace trireme

#include "store/hub/name.h"

#include <algorithm>

#include "store/weight_layout.h"

namespace trireme {
namespace {

constexpr std::string_view kDefaultRevision = "main";
constexpr size_t kLongestPart = 96;
constexpr size_t kLongestRevision = 200;

// The Hub's rule for an owner or a model. "--" is barred because the cache writes "/" that way.
bool is_name_part(std::string_view part) {
  return is_word(part, "-.") && part.size() <= kLongestPart && is_word(part.substr(0, 1), "") &&
         is_word(part.substr(part.size() - 1), "") && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

bool is_repository(std::string_view text) {
  if (text.ends_with(".git")) return false;
  const size_t slash = text.find('/');
  return is_name_part(text.substr(0, slash)) &&
         (slash == std::string_view::npos || is_name_part(text.substr(slash + 1)));
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  const size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? kDefaultRevision : text.substr(at + 1);
  if (!is_repository(repository) || !stays_inside_folder(revision) || revision.size() > kLongestRevision) {
    return std::nullopt;
  }
  return HubName{std::string(repository), std::string(revision)};
}

std::string HubName::shown() const { return revision == kDefaultRevision ? repository : repository + "@" + revision; }

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           punctuation.find(c) != std::string_view::npos;
  });
}

}  // namespace trireme

#include "store/hub/name.h"

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "store/url.h"
#include "store/words.h"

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

// Where "owner/name@revision" ends in a data set's URL.
size_t end_of_name(std::string_view text) {
  const auto next_slash = [&](size_t after) { return std::min(text.find('/', after + 1), text.size()); };
  const size_t end = next_slash(next_slash(0));
  const size_t at = text.find('@');
  const bool has_slashes =
      at < end && (text.substr(at).starts_with("@refs/pr/") || text.substr(at).starts_with("@refs/convert/"));
  return has_slashes ? next_slash(next_slash(next_slash(at))) : end;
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

std::string HubName::shown() const {
  const std::string name = is_dataset ? "hf://" + path() : repository;
  return revision == kDefaultRevision ? name : name + "@" + revision;
}

DatasetUrl DatasetUrl::parse(std::string_view text) {
  constexpr std::string_view kPrefix = "hf://datasets/";
  std::string_view rest = text.starts_with(kPrefix) ? text.substr(kPrefix.size()) : "";
  const size_t end = end_of_name(rest);
  // Elsewhere a "#" is part of a file's name.
  const size_t mark = rest.find('#');
  const bool names_split = mark != std::string_view::npos && (mark < end || rest.substr(0, mark).ends_with('/'));
  const std::string_view selection = names_split ? rest.substr(mark + 1) : "";
  if (names_split) rest = rest.substr(0, mark);
  const size_t slash = selection.rfind('/');
  const std::string_view config = slash == std::string_view::npos ? "" : selection.substr(0, slash);
  const std::string_view split = selection.substr(slash + 1);

  std::optional<HubName> name = HubName::parse(percent_decode(rest.substr(0, end)));
  const std::string_view path = rest.substr(std::min(end + 1, rest.size()));
  if (!name || (names_split ? !is_word(split, ".") : name->repository.find('/') == std::string::npos) ||
      (!path.empty() && !stays_inside_folder(path.ends_with('/') ? path.substr(0, path.size() - 1) : path))) {
    throw InputError(shorten(text, 200), "this names no file or folder in a data set on the Hub, and no split",
                     "write hf://datasets/owner/name/path or hf://datasets/owner/name#config/split; the name may "
                     "end in @revision");
  }
  name->is_dataset = true;
  return {std::move(*name), std::string(path), std::string(config), std::string(split)};
}

}  // namespace trireme

#include "job/yaml_file.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr int64_t kLargestJobFile = 1 << 20;

// JSON writes a character beyond U+FFFF as two escapes, which YAML refuses; it has one long escape for that.
std::string with_yaml_escapes(std::string text) {
  if (!text.starts_with('{')) return text;
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    unsigned high = 0;
    unsigned low = 0;
    if (std::sscanf(text.substr(at, 12).c_str(), "\\u%4x\\u%4x", &high, &low) == 2 && high >> 10 == 0x36 &&
        low >> 10 == 0x37) {
      text.replace(at, 12, fmt::format("\\U{:08x}", 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff)));
    }
  }
  return text;
}

}  // namespace

YAML::Node parse_yaml_file(const fs::path& file) {
  std::error_code ignored;
  if (fs::is_regular_file(file, ignored) && fs::file_size(file) > kLargestJobFile) {
    throw InputError(file.string(), "a job file is at most " + format_bytes(kLargestJobFile),
                     "name the job, not the data");
  }
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(with_yaml_escapes(read_file(file)));
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) {
      throw InputError(fmt::format("{}:{}", file.string(), documents[1].Mark().line + 1),
                       "a second document starts here", "keep one job per file");
    }
    return documents.empty() ? YAML::Node() : documents.front();
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}:{}", file.string(), error.mark.line + 1), "not valid YAML: " + error.msg,
        "check the indentation (spaces, not tabs), the brackets and the quotes on this line and the one before");
  }
}

}  // namespace trireme

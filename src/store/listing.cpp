#include "store/listing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/json.h"
#include "store/downloading.h"

namespace trireme {
namespace {

constexpr int kVersion = 1;

}  // namespace

std::optional<Listing> load_listing(const fs::path& path) {
  try {
    const Json saved = Json::read(path, "delete the file");
    if (saved["version"].integer() != kVersion) return std::nullopt;
    Listing listing;
    for (const Json& file : saved["files"].items()) {
      listing.push_back({file["name"].string(), file["bytes"].integer(), file["etag"].string()});
    }
    return listing;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void save_listing(const fs::path& path, const Listing& listing) {
  std::vector<std::string> files;
  for (const ListedFile& file : listing) {
    files.push_back(fmt::format(R"({{"name": {}, "bytes": {}, "etag": {}}})", json_string(file.name), file.bytes,
                                json_string(file.etag)));
  }
  write_if_possible(path, fmt::format("{{\"version\": {}, \"files\": [\n{}\n]}}\n", kVersion, fmt::join(files, ",\n")));
}

}  // namespace trireme

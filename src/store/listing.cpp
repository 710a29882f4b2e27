#include "store/listing.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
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
  JsonValue files = JsonValue::array();
  for (const ListedFile& file : listing)
    files.push_back({{"name", file.name}, {"bytes", file.bytes}, {"etag", file.etag}});
  write_if_possible(path, json_line({{"version", kVersion}, {"files", files}}));
}

}  // namespace trireme

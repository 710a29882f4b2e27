#include "data/files/mds_index.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "base/wording.h"

namespace trireme {
namespace {

DataFile find_shard(const Json& shard, const FindShard& find) {
  if (shard["format"].string() != "mds") {
    shard["format"].fail(fmt::format("the shard's format is {}, not MDS", shard["format"].shown()),
                         "name the shards themselves, if they are JSON Lines or tables");
  }
  if (std::optional<DataFile> raw = find(shard["raw_data"]["basename"].string())) return std::move(*raw);
  const Json name = shard[shard["zip_data"] ? "zip_data" : "raw_data"]["basename"];
  std::optional<DataFile> packed = find(name.string());
  const std::string compression = shard["compression"].string_or("");
  if (!compression.empty() && !compression.starts_with("zstd") && !compression.starts_with("gz")) {
    shard["compression"].fail(fmt::format("shards under {} cannot be read", shorten(compression)),
                              "write them with zstd or gz, or with no compression");
  }
  if (!packed) {
    name.fail(fmt::format("the shard {} is missing", name.shown()),
              "copy the whole data set; or if this folder is only a cache, name the place that it came from");
  }
  return std::move(*packed);
}

}  // namespace

bool is_mds_index(const DataFile& file) {
  std::error_code ignored;
  if (fs::path(file.name).filename() != "index.json" || !fs::is_regular_file(file.path, ignored)) return false;
  const File contents(file.path, File::Mode::kRead);
  std::string start(std::min<int64_t>(contents.size(), 64), '\0');
  contents.read_at(0, start.data(), std::ssize(start));
  return start.find(R"("shards")") != std::string::npos;
}

std::vector<DataFile> mds_shards(const DataFile& index, const FindShard& find) {
  const Json contents = Json::parse(read_file(index.path), index.name, "write or copy the data set again");
  if (contents["version"].integer() != 2) contents["version"].fail("only version 2 of MDS is known");
  std::vector<DataFile> files;
  for (const Json& shard : contents["shards"].items()) files.push_back(find_shard(shard, find));
  if (files.empty()) contents["shards"].fail("the data set has no shards");
  return files;
}

}  // namespace trireme

#include "train/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/wording.h"
#include "train/checkpoint/checkpoint_store.h"

namespace trireme {
namespace {

Manifest read_manifest(const Storage& storage, int64_t bytes) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  if (bytes > kLargest)
    throw Damage(storage.location(Manifest::kName), "a manifest is at most " + format_bytes(kLargest));
  return parse_manifest(storage.read_all({Manifest::kName, bytes}), storage.location(Manifest::kName));
}

// A disk reads ahead by itself. In S3 each request costs a round trip, so one read takes up to 32 MiB.
BlockCache::Limits cache_limits(const std::string& location) {
  if (!is_s3_url(location)) return {.block_bytes = Manifest::kBlockBytes, .blocks_kept = 16};
  return {.block_bytes = Manifest::kBlockBytes, .blocks_kept = 64, .blocks_per_read = 16};
}

// How many of the elements of the window's block lie before this logical index.
int64_t elements_before(const Window& window, int64_t logical_index) {
  const int64_t distance = std::max<int64_t>(0, logical_index - window.origin);
  return distance / window.logical_cols * window.cols + std::min(distance % window.logical_cols, window.cols);
}

std::unique_ptr<Checkpoint> newest_in(const CheckpointStore& store) {
  const std::vector<CheckpointStore::Entry> entries = store.list();
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (!entry->manifest_bytes) continue;
    try {
      auto checkpoint = std::make_unique<Checkpoint>(store.location(*entry), *entry->manifest_bytes);
      checkpoint->check_files();
      return checkpoint;
    } catch (const Damage& damage) {
      log::warning("skipping {}, which is damaged: {}", store.location(*entry), damage.what());
    }
  }
  return nullptr;
}

// A run may keep its checkpoints anywhere, and its record says where. Its own folder goes first, in case it has moved.
std::unique_ptr<Checkpoint> newest_of_run(const Storage& run, const std::vector<StoredFile>& files) {
  if (auto found = newest_in(CheckpointStore(run.location("checkpoints")))) return found;
  const auto record = std::ranges::find(files, JobRecord::kName, &StoredFile::name);
  if (record == files.end()) return nullptr;
  const std::string folder =
      JobRecord::parse(run.read_all(*record), run.location(record->name)).settings["checkpoint.folder"];
  const Json location = Json::parse(folder, run.location(record->name), "name the checkpoint itself");
  return location ? newest_in(CheckpointStore(location.string(), run.location(CheckpointStore::kFallbackName)))
                  : nullptr;
}

}  // namespace

Checkpoint::Checkpoint(std::string location, int64_t manifest_bytes)
    : location_(std::move(location)),
      storage_(open_storage(location_)),
      manifest_(read_manifest(*storage_, manifest_bytes)),
      cache_(*storage_, cache_limits(location_)) {}

std::unique_ptr<Checkpoint> Checkpoint::find(const std::string& location, const std::string& place) {
  std::error_code ignored;
  if (fs::is_regular_file(location, ignored))
    throw InputError(place, location + " is a file", "name the checkpoint's folder");
  const std::unique_ptr<Storage> storage = open_storage(location);
  const std::vector<StoredFile> files = storage->list("");
  if (const auto manifest = std::ranges::find(files, Manifest::kName, &StoredFile::name); manifest != files.end()) {
    auto checkpoint = std::make_unique<Checkpoint>(storage->location(""), manifest->bytes);
    checkpoint->check_files();
    return checkpoint;
  }
  if (auto found = newest_in(CheckpointStore(location))) return found;
  if (auto found = newest_of_run(*storage, files)) return found;
  throw InputError(place,
                   fmt::format("{} {}", location, files.empty() ? "is absent or empty" : "holds no whole checkpoint"),
                   "name a run's folder, or one like its checkpoints/update-00000100, which has a manifest.json");
}

void Checkpoint::check_files() const {
  std::map<std::string, int64_t> sizes;
  for (const StoredFile& file : storage_->list("")) sizes[file.name] = file.bytes;
  for (size_t i = 0; i < manifest_.parts.size(); ++i) {
    const Manifest::Part& part = manifest_.parts[i];
    const auto found = sizes.find(part.name);
    if (found == sizes.end()) throw Damage(storage_->location(part.name), "the file is missing");
    if (found->second != part.bytes)
      throw Damage(storage_->location(part.name),
                   fmt::format("it has {}, not {}", count_of(found->second, "byte"), format_count(part.bytes)));
    if (!part.name.ends_with(".safetensors")) read_part(i);
  }
  cache_.clear();
}

BlockCache::Block Checkpoint::block(size_t part, int64_t index) const {
  const Manifest::Part& file = manifest_.parts[part];
  return cache_.get({file.name, file.bytes}, index, [&](std::span<const std::byte> bytes) {
    if (hash_of(bytes) == file.checksums[index]) return;
    const int64_t offset = index * Manifest::kBlockBytes;
    throw Damage(storage_->location(file.name),
                 fmt::format("bytes {} to {} do not match their checksum", format_count(offset),
                             format_count(offset + std::ssize(bytes))));
  });
}

void Checkpoint::read_bytes(size_t part, int64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const BlockCache::Block from = block(part, offset / Manifest::kBlockBytes);
    const int64_t start = offset % Manifest::kBlockBytes;
    const int64_t count = std::min(std::ssize(to), std::ssize(*from) - start);
    std::memcpy(to.data(), from->data() + start, count);
    to = to.subspan(count);
    offset += count;
  }
}

std::string Checkpoint::read_part(size_t part) const {
  std::string contents(manifest_.parts[part].bytes, '\0');
  read_bytes(part, 0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

void Checkpoint::read(const Manifest::LogicalTensor& tensor, int64_t first, std::span<float> values) const {
  const int64_t width = size_of(tensor.dtype);
  std::vector<std::byte> stored;
  int64_t filled = 0;
  for (const Manifest::Slice& slice : tensor.slices) {
    const auto position = [&](int64_t index) {
      return std::clamp<int64_t>(elements_before(slice.window, index) - slice.window.first, 0, slice.count);
    };
    const int64_t begin = position(first);
    const int64_t end = position(first + std::ssize(values));
    stored.resize((end - begin) * width);
    read_bytes(slice.part, slice.offset + begin * width, stored);
    slice.window.for_each_run(begin, end, [&](int64_t offset, int64_t logical_index, int64_t count) {
      convert_on_host(&values[logical_index - first], DType::kF32, &stored[(offset - begin) * width], tensor.dtype,
                      count);
    });
    filled += end - begin;
  }
  if (filled != std::ssize(values))
    throw Damage(storage_->location(Manifest::kName), "the slices of a tensor overlap or leave a gap");
}

}  // namespace trireme

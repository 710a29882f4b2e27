#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json_writer.h"
#include "store/weight_files.h"
#include "store/weight_layout.h"

namespace trireme {
namespace {

std::vector<std::vector<TensorSpec>> split_into_shards(std::vector<TensorSpec> tensors, int64_t shard_bytes) {
  std::vector<std::vector<TensorSpec>> shards(1);
  std::set<std::string> names;
  int64_t filled = 0;
  for (TensorSpec& tensor : tensors) {
    expect(names.insert(tensor.name).second, "the tensors of a model have distinct names");
    // An empty tensor never starts a shard, so every shard is reached by appending bytes.
    if (filled > 0 && tensor.bytes() > 0 && filled + tensor.bytes() > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    filled += tensor.bytes();
    shards.back().push_back(std::move(tensor));
  }
  return shards;
}

bool is_weights_file(const std::string& name) {
  return name == kSingleWeightsFile || name == kShardIndexFile ||
         ::fnmatch("model-[0-9]*-of-[0-9]*.safetensors", name.c_str(), 0) == 0;
}

}  // namespace

WeightFilesWriter::WeightFilesWriter(const fs::path& folder, std::vector<TensorSpec> tensors, int64_t shard_bytes)
    : folder_(folder), shards_(split_into_shards(std::move(tensors), shard_bytes)) {
  make_folder(folder);
  writer_.emplace(folder_ / shard_name(0), shards_[0]);
}

void WeightFilesWriter::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (writer_->bytes_left() == 0) start_next_shard();
    const size_t count = std::min<size_t>(bytes.size(), writer_->bytes_left());
    writer_->append(bytes.first(count));
    bytes = bytes.subspan(count);
  }
}

void WeightFilesWriter::finish() {
  expect(current_ + 1 == shards_.size(), "all the tensors' bytes are appended before the model is finished");
  writer_->finish();
  if (shards_.size() > 1) write_index();
  remove_earlier_weights();
}

std::string WeightFilesWriter::shard_name(size_t shard) const {
  if (shards_.size() == 1) return std::string(kSingleWeightsFile);
  return fmt::format("model-{:05}-of-{:05}.safetensors", shard + 1, shards_.size());
}

void WeightFilesWriter::start_next_shard() {
  expect(current_ + 1 < shards_.size(), "no more bytes are appended than the tensors hold");
  writer_->finish();
  ++current_;
  writer_.emplace(folder_ / shard_name(current_), shards_[current_]);
}

void WeightFilesWriter::write_index() const {
  int64_t total_bytes = 0;
  JsonValue weight_map = JsonValue::object();
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    for (const TensorSpec& tensor : shards_[shard]) {
      total_bytes += tensor.bytes();
      append_member(weight_map, tensor.name, shard_name(shard));
    }
  }
  const JsonValue index = {{"metadata", {{"total_size", total_bytes}}}, {"weight_map", weight_map}};
  write_file_atomically(folder_ / kShardIndexFile, json_text(index, 2) + "\n");
}

void WeightFilesWriter::remove_earlier_weights() const {
  std::set<std::string> written;
  for (size_t shard = 0; shard < shards_.size(); ++shard) written.insert(shard_name(shard));
  if (shards_.size() > 1) written.emplace(kShardIndexFile);
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      const std::string name = entry.path().filename().string();
      if (is_weights_file(name) && !written.contains(name)) fs::remove(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    throw RunError(error.path1().string(), "cannot remove an earlier model's weights: " + error.code().message(),
                   "remove them yourself, or they may be loaded in place of the new ones");
  }
}

}  // namespace trireme

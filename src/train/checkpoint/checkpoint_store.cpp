#include "train/checkpoint/checkpoint_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "train/checkpoint/checkpoint.h"

namespace trireme {
namespace {

constexpr std::string_view kDraft = ".draft";

std::string_view without_draft(std::string_view name) {
  return name.ends_with(kDraft) ? name.substr(0, name.size() - kDraft.size()) : name;
}

std::string source_file(std::string_view name) { return fmt::format("{}/{}", Checkpoint::kSourceFolder, name); }

// Whether every save writes this file of a checkpoint's folder.
bool marks_a_save(std::string_view name) {
  constexpr std::string_view kRank = "rank-";
  int rank = 0;
  if (name.starts_with(kRank)) std::from_chars(name.data() + kRank.size(), name.data() + name.size(), rank);
  return name == Manifest::kName || name == source_file("config.json") || name == CheckpointStore::name_of_rank(rank);
}

std::map<int64_t, CheckpointStore::Entry> entries_in(const Storage& storage, bool is_fallback) {
  std::map<int64_t, CheckpointStore::Entry> by_update;
  for (const StoredFile& file : storage.list("")) {
    int64_t update = -1;
    const size_t digits = file.name.find('-') + 1;
    std::from_chars(file.name.data() + digits, file.name.data() + file.name.size(), update);
    const std::string folder = CheckpointStore::name_of(update) + "/";
    if (update < 0 || !file.name.starts_with(folder) || !marks_a_save(without_draft(file.name.substr(folder.size()))))
      continue;
    CheckpointStore::Entry& entry =
        by_update.try_emplace(update, CheckpointStore::Entry{update, std::nullopt, is_fallback}).first->second;
    if (file.name == folder + Manifest::kName) entry.manifest_bytes = file.bytes;
  }
  return by_update;
}

void remove_checkpoint(Storage& storage, int64_t update, std::span<const std::string> source_files) {
  const std::string folder = CheckpointStore::name_of(update);
  std::error_code ignored;
  if (fs::is_symlink(storage.location(folder), ignored)) return storage.remove(folder);  // and not what it leads to

  const std::vector<StoredFile> files = storage.list(folder);
  std::set<std::string, std::less<>> written;
  std::ranges::transform(source_files, std::inserter(written, written.end()), source_file);
  const auto is_own = [&](const StoredFile& file) {
    const std::string_view name = without_draft(std::string_view(file.name).substr(folder.size() + 1));
    return marks_a_save(name) || written.contains(name);
  };
  const std::string manifest = folder + "/" + Manifest::kName;
  // A large job's manifest is large, so it is read only if there is a doubt.
  if (const auto found = std::ranges::find(files, manifest, &StoredFile::name);
      found != files.end() && !std::ranges::all_of(files, is_own)) {
    try {
      for (const Manifest::Part& part : parse_manifest(storage.read_all(*found), "").parts) written.insert(part.name);
    } catch (const InputError&) {
      // A damaged manifest records nothing.
    }
  }

  storage.remove(manifest);
  if (std::ranges::all_of(files, is_own)) return storage.remove_folder(folder);
  for (const StoredFile& file : files) {
    if (is_own(file)) storage.remove(file.name);
  }
}

}  // namespace

CheckpointStore::CheckpointStore(const std::string& location, const std::string& fallback)
    : storage_(open_storage(location)), fallback_(fallback.empty() ? nullptr : open_storage(fallback)) {}

std::string CheckpointStore::name_of(int64_t update) { return fmt::format("update-{:08}", update); }

std::string CheckpointStore::name_of_rank(int rank) { return fmt::format("rank-{:05}.safetensors", rank); }

std::vector<CheckpointStore::Entry> CheckpointStore::list() const {
  std::map<int64_t, Entry> by_update = entries_in(*storage_, false);
  for (const auto& [update, entry] : fallback_ ? entries_in(*fallback_, true) : std::map<int64_t, Entry>()) {
    if (Entry& first = by_update[update]; !first.manifest_bytes) first = entry;
  }
  std::vector<Entry> entries;
  entries.reserve(by_update.size());
  for (const auto& [update, entry] : by_update) entries.push_back(entry);
  return entries;
}

void CheckpointStore::place(int64_t update, bool in_fallback) {
  in_fallback_.erase(update);
  if (in_fallback) in_fallback_.insert(update);
}

void CheckpointStore::remove(int64_t update, std::span<const std::string> source_files) {
  remove_checkpoint(storage_of(update), update, source_files);
}

void CheckpointStore::clear(std::span<const std::string> source_files) {
  for (Storage* storage : {storage_.get(), fallback_.get()}) {
    if (storage == nullptr) continue;
    for (const auto& [update, entry] : entries_in(*storage, false)) remove_checkpoint(*storage, update, source_files);
  }
}

std::vector<int64_t> checkpoints_to_keep(std::vector<int64_t> whole, int64_t count, std::optional<int64_t> best) {
  if (count == 0 || std::ssize(whole) <= count) return whole;
  const int64_t oldest_kept = whole[whole.size() - count];
  std::erase_if(whole, [&](int64_t update) { return update < oldest_kept && update != best; });
  return whole;
}

}  // namespace trireme

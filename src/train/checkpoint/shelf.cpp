#include "train/checkpoint/shelf.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "train/checkpoint/manifest.h"

namespace trireme {

std::string Shelf::name_of(int64_t update) { return fmt::format("update-{:08}", update); }

std::vector<Shelf::Entry> Shelf::list() const {
  std::map<int64_t, Entry> by_update;
  for (const StoredFile& file : storage_->list("")) {
    int64_t update = -1;
    const size_t digits = file.name.find('-') + 1;
    std::from_chars(file.name.data() + digits, file.name.data() + file.name.size(), update);
    const std::string folder = name_of(update) + "/";
    if (update < 0 || !file.name.starts_with(folder)) continue;
    Entry& entry = by_update.try_emplace(update, Entry{update}).first->second;
    if (file.name == folder + Manifest::kName) entry.manifest_bytes = file.bytes;
  }
  std::vector<Entry> entries;
  entries.reserve(by_update.size());
  for (const auto& [update, entry] : by_update) entries.push_back(entry);
  return entries;
}

void Shelf::remove(int64_t update) {
  storage_->remove(name_of(update) + "/" + Manifest::kName);
  storage_->remove_folder(name_of(update));
}

std::vector<int64_t> checkpoints_to_keep(std::vector<int64_t> whole, int64_t count, std::optional<int64_t> best) {
  if (count == 0 || std::ssize(whole) <= count) return whole;
  const int64_t oldest_kept = whole[whole.size() - count];
  std::erase_if(whole, [&](int64_t update) { return update < oldest_kept && update != best; });
  return whole;
}

}  // namespace trireme

#include "export/export_draft.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "model/adapter_config.h"

namespace trireme {
namespace {

bool is_real_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(path, ignored));
}

bool is_config(const fs::path& name) {
  return name.filename() == "config.json" || name.filename() == kAdapterConfigFile;
}

// Refusing would cost the training, and replacing would cost the user's file.
void set_aside(const fs::path& path) {
  if (!is_present(path)) return;
  fs::path aside;
  for (int number = 1; aside.empty() || is_present(aside); ++number)
    aside = fmt::format("{}.{}", path.string(), number);
  fs::rename(path, aside);
  log::warning("{} was not this run's, and is now {}", path.string(), aside.filename().string());
}

}  // namespace

ExportDraft::ExportDraft(const fs::path& destination) : destination_(fs::absolute(destination)) {
  const std::string name = fmt::format(".trireme-{}.draft", destination_.filename().string());
  const fs::path inside = destination_ / name;
  const fs::path beside = destination_.parent_path() / name;
  path_ = is_real_folder(destination_) ? inside : beside;
  std::error_code ignored;
  fs::remove_all(beside, ignored);  // what a kill has left
  fs::remove_all(path_, ignored);
  fs::create_directories(path_);
}

ExportDraft::~ExportDraft() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void ExportDraft::publish(Inventory* inventory) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    if (!entry.is_directory()) files.push_back(entry.path().lexically_relative(path_));
  }
  std::ranges::sort(files, {}, is_config);
  const std::string prefix = destination_.filename() / "";
  if (inventory != nullptr) {
    std::vector<std::string> earlier = inventory->files_under(prefix);
    std::partition(earlier.begin(), earlier.end(), is_config);
    inventory->remove(earlier);
  }

  const bool exists = is_real_folder(destination_);
  if (!exists) set_aside(destination_);
  std::vector<std::string> names = {prefix};
  for (const fs::path& file : files) {
    set_aside(destination_ / file);
    names.push_back(prefix + file.string());
  }
  if (inventory != nullptr) inventory->record(names);

  if (!exists) {
    fs::rename(path_, destination_);
    return sync_folder(destination_.parent_path());
  }
  for (const fs::path& file : files) {
    const fs::path folder = (destination_ / file).parent_path();
    fs::create_directories(folder);
    fs::rename(path_ / file, destination_ / file);
    sync_folder(folder);
  }
}

}  // namespace trireme

#include "export/inventory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/strings.h"
#include "store/words.h"

namespace trireme {
namespace {

// A number of any length in a name is matched as one 0.
constexpr std::array kFixedNames = {"status.json",
                                    "record.json",
                                    "job.yaml",
                                    "metrics.jsonl",
                                    "events.jsonl",
                                    "report.html",
                                    "logs/rank-0.log",
                                    "profile/rank-0.json",
                                    "profile/rank-0.trace.json",
                                    "tensorboard/events.out.tfevents.0.trireme"};

// What the first release, which kept no inventory, may have exported.
constexpr std::array kFirstExports = {"model/config.json",
                                      "model/generation_config.json",
                                      "model/model.safetensors",
                                      "model/model.safetensors.index.json",
                                      "model/model-0-of-0.safetensors",
                                      "model/adapter_config.json",
                                      "model/adapter_model.safetensors",
                                      "model/adapted_config.json",
                                      "model/tokenizer.json",
                                      "model/tokenizer.model",
                                      "model/tokenizer_config.json",
                                      "model/special_tokens_map.json",
                                      "model/added_tokens.json",
                                      "model/vocab.json",
                                      "model/vocab.txt",
                                      "model/merges.txt",
                                      "model/chat_template.jinja",
                                      "model/chat_template.json"};

std::string with_numbers_as_zero(std::string_view name) {
  std::string shape;
  for (const char c : name) {
    if (!is_digit(c) || !shape.ends_with('0')) shape += is_digit(c) ? '0' : c;
  }
  return shape;
}

// What lies behind a link has been moved out of the folder, and is the user's from then on.
bool is_in_folder(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  for (fs::path part = name; !part.empty(); part = part.parent_path()) {
    if (fs::is_symlink(folder / part, ignored)) return false;
  }
  return fs::exists(folder / name, ignored);
}

std::vector<std::string> files_shaped_like(const fs::path& folder, std::span<const char* const> shapes) {
  std::set<fs::path> subfolders;
  for (const char* shape : shapes) subfolders.insert(fs::path(shape).parent_path());
  std::vector<std::string> names;
  for (const fs::path& subfolder : subfolders) {
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / subfolder, absent)) {
      std::string name = subfolder / entry.path().filename();
      if (std::ranges::count(shapes, with_numbers_as_zero(name)) > 0) names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

Inventory::Inventory(fs::path folder, bool is_run_folder) : folder_(std::move(folder)) {
  if (is_present(folder_ / kName)) {
    const Json json = Json::read(folder_ / kName, "remove the file, and the run's exports count as yours");
    if (json["format_version"].integer() > kFormatVersion)
      json["format_version"].fail("this format is a later one", "use the later Trireme that wrote it");
    for (const Json& name : json["files"].items()) {
      if (!stays_inside_folder(name.string().ends_with('/') ? name.string() + "file" : name.string()))
        name.fail(name.shown() + " leads out of the folder");
      recorded_.insert(name.string());
    }
  } else if (is_run_folder) {
    for (std::string& name : files_shaped_like(folder_, kFirstExports)) recorded_.insert(std::move(name));
  }
  forget_what_is_gone();
}

std::vector<std::string> Inventory::fixed_names_in(const fs::path& folder) {
  return files_shaped_like(folder, kFixedNames);
}

std::vector<std::string> Inventory::files_under(const std::string& subfolder) const {
  std::vector<std::string> names;
  std::ranges::copy_if(recorded_, std::back_inserter(names), [&](const std::string& name) {
    return name.starts_with(subfolder) && !name.ends_with('/') && is_in_folder(folder_, name);
  });
  return names;
}

void Inventory::record(std::span<const std::string> names) {
  forget_what_is_gone();
  recorded_.insert(names.begin(), names.end());
  write_file_atomically(
      folder_ / kName,
      json_line({{"format", "trireme-files"}, {"format_version", kFormatVersion}, {"files", recorded_}}));
}

void Inventory::remove(std::span<const std::string> names) {
  for (const std::string& name : names) {
    fs::remove(folder_ / name);
    // model/ itself stays for the next export, with the mode and the group that the user has given it.
    for (fs::path part = fs::path(name).parent_path(); part.has_parent_path(); part = part.parent_path())
      ::rmdir((folder_ / part).c_str());
  }
}

void Inventory::remove_all() {
  std::vector<std::string> names = files_under("");
  for (std::string& name : fixed_names_in(folder_)) {
    if (name != "status.json" && name != "job.yaml") names.push_back(std::move(name));
  }
  remove(names);
  for (const std::string& name : names) {
    if (fs::path(name).has_parent_path()) ::rmdir((folder_ / name).parent_path().c_str());
  }
  forget_what_is_gone();
}

// Or a file that the user later puts under such a name would count as the run's.
void Inventory::forget_what_is_gone() {
  std::erase_if(recorded_, [&](const std::string& name) { return !is_in_folder(folder_, name); });
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace trireme

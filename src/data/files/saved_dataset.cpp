#include "data/files/saved_dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr std::string_view kState = "/state.json";
constexpr const char* kRemedy = "copy the whole folder, or save the data set again";

// By its name and its first bytes.
bool is_state(const DataFile& file) {
  if (!file.name.ends_with(kState)) return false;
  std::array<char, 256> start{};
  const int64_t size = File(file.path, File::Mode::kRead).read_some(start.data(), start.size());
  return std::string_view(start.data(), size).find("\"_data_files\"") != std::string_view::npos;
}

std::string folder_of(const DataFile& state) { return state.name.substr(0, state.name.size() - kState.size()); }
std::string split_of(const DataFile& state) { return fs::path(folder_of(state)).filename(); }

DataFile choose_split(std::span<const DataFile> states, std::span<const std::string_view> wanted, bool has_splits) {
  const auto is_wanted = [&](const DataFile& state) { return std::ranges::count(wanted, split_of(state)) > 0; };
  if (states.size() == 1 && !has_splits) return states.front();
  if (std::ranges::count_if(states, is_wanted) == 1) return *std::ranges::find_if(states, is_wanted);
  std::vector<std::string> splits;
  for (const DataFile& state : states) splits.push_back(split_of(state));
  const std::string folder = folder_of(states.back());
  throw InputError(
      folder.substr(0, folder.rfind('/')),
      (splits.size() > 1 ? "the data set has the splits " : "the data set has only the split ") + list_of(splits),
      "name the folder of one, such as " + folder);
}

}  // namespace

std::vector<DataFile> saved_dataset_files(std::span<const DataFile> files, std::span<const std::string_view> wanted,
                                          bool has_splits) {
  std::vector<DataFile> states;
  std::ranges::copy_if(files, std::back_inserter(states), is_state);
  if (states.empty()) return {};
  std::ranges::sort(states, {}, &DataFile::name);
  const DataFile state = choose_split(states, wanted, has_splits);

  std::vector<DataFile> listed;
  const Json root = Json::parse(read_file(state.path), state.name, kRemedy);
  for (const Json& entry : root["_data_files"].items()) {
    const Json name = entry["filename"];
    const auto found = std::ranges::find(files, folder_of(state) + "/" + name.string(), &DataFile::name);
    if (found == files.end()) name.fail(fmt::format("the file {} is missing", name.shown()));
    listed.push_back(*found);
  }
  if (listed.empty()) root["_data_files"].fail("the data set has no rows", "name one with samples in it");
  return listed;
}

}  // namespace trireme

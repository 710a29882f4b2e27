#include "model/wrapper.h"

#include <algorithm>
#include <array>

namespace trireme {
namespace {

struct OlderSpelling {
  std::string_view in_files;
  std::string_view in_memory;
};

constexpr std::string_view kHead = "lm_head.";
constexpr OlderSpelling kOlderHead = {"language_model.lm_head.", kHead};
// A longer start goes before one that it begins with.
constexpr std::array kOlderSpellings = {kOlderHead, OlderSpelling{"language_model.model.", kWrappedBase},
                                        OlderSpelling{"language_model.", kWrappedBase}};

}  // namespace

std::string name_in_memory(std::string name) {
  for (const auto& [in_files, in_memory] : kOlderSpellings) {
    if (name.starts_with(in_files)) return name.replace(0, in_files.size(), in_memory);
  }
  return name;
}

bool is_of_text_model(const std::string& name) {
  const std::string in_memory = name_in_memory(name);
  return in_memory.starts_with(kWrappedBase) || in_memory.starts_with(kHead) || in_memory.starts_with("score.");
}

std::string WrapperFiles::name_in_files(const std::string& name) const {
  if (const auto found = names.find(name); found != names.end()) return found->second;
  const bool is_older = std::ranges::any_of(names, [](const auto& entry) { return entry.first != entry.second; });
  return is_older && name.starts_with(kHead) ? std::string(kOlderHead.in_files) + name.substr(kHead.size()) : name;
}

}  // namespace trireme

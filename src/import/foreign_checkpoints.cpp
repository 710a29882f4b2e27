#include "import/foreign_checkpoints.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/files.h"
#include "base/wording.h"

namespace trireme::import {
namespace {

std::vector<std::string> names_like(const fs::path& folder, std::initializer_list<const char*> patterns) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    std::string name = entry.path().filename();
    if (std::ranges::any_of(patterns, [&](const char* pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; }))
      names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

void refuse_to_pass_over_checkpoints(Translation& job, std::string_view resumes, const std::string& folder) {
  const std::vector<std::string> theirs =
      names_like(folder, {"checkpoint-[0-9]*", "*rank[0-9]*.pt*", "ep[0-9]*-ba[0-9]*"});
  const auto holds_ours = [](const fs::path& place) { return !names_like(place, {"update-[0-9]*"}).empty(); };
  if (theirs.empty() || holds_ours(folder) || holds_ours(fs::path(folder) / "checkpoints")) return;
  // The Trainer's flag may also be a path, which its own rule refuses.
  if (job[resumes].shown().find('/') != std::string::npos) return;
  // Some scripts resume unasked.
  if (!job[resumes].flag())
    return job.differs(fmt::format("the run does not resume from {} in {}", list_of(theirs, "and", 4), folder));
  job.cannot_run(job[resumes],
                 fmt::format("{} holds {}, whose optimizer state is not read, so the run would start from nothing",
                             folder, list_of(theirs, "and", 4)),
                 "set it to false; to start from a checkpoint's weights, give those as the model", "train.from");
}

}  // namespace trireme::import

#include "import/foreign_checkpoints.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/wording.h"
#include "store/storage.h"

namespace trireme::import {
namespace {

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) names.insert(entry.path().filename());
  return names;
}

std::set<std::string> names_in_s3(const std::string& prefix) {
  std::set<std::string> names;
  try {
    for (const StoredFile& file : open_storage(prefix)->list(""))
      names.insert(file.name.substr(0, file.name.find('/')));
  } catch (const Error&) {
    // The run lists the prefix too, and its failure reaches status.json.
  }
  return names;
}

std::vector<std::string> names_like(const std::set<std::string>& all, std::initializer_list<const char*> patterns) {
  std::vector<std::string> names;
  std::ranges::copy_if(all, std::back_inserter(names), [&](const std::string& name) {
    return std::ranges::any_of(patterns, [&](const char* pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; });
  });
  return names;
}

}  // namespace

void refuse_to_ignore_checkpoints(Translation& job, std::string_view resumes, const std::string& folder) {
  const bool asks_s3 = is_s3_url(folder) && job.launch().may_ask_s3;
  std::set<std::string> names = asks_s3 ? names_in_s3(folder) : names_in(folder);
  const std::vector<std::string> theirs =
      names_like(names, {"checkpoint-[0-9]*", "*rank[0-9]*.pt*", "ep[0-9]*-ba[0-9]*"});
  names.merge(names_in(fs::path(folder) / "checkpoints"));
  if (theirs.empty() || !names_like(names, {"update-[0-9]*"}).empty()) return;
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

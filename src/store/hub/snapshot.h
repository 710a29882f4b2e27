#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "store/hub/cache.h"
#include "store/hub/client.h"
#include "store/progress.h"

namespace trireme {

// The files of one commit of a Hub repository. It decides when the cache answers and when the Hub is asked.
// The first look-up chooses the commit: the Hub's current one, or the cached one if the Hub cannot be used.
class HubSnapshot {
 public:
  // An optional file counts as absent if the cache lacks it and the Hub is forbidden, refuses or has no route, or if a
  // mirror lately did not serve it; never because the Hub is slow or failing. For a required file the Hub is asked
  // after all, so that the user gets the file or the true reason.
  enum class Need { kOptional, kRequired };

  HubSnapshot(const HubName& name, const HubSettings& settings, OnDownload on_download);

  // Puts the file in folder(), or returns false if the commit has no such file.
  bool fetch(std::string_view file, Need need);
  // The same answer for an optional file, with no download.
  bool has(std::string_view file);

  // The files in a folder of the commit, sorted; "" is the top. The Hub is asked once, and the cache from then on.
  Listing list(std::string_view subfolder, Depth depth);
  // Fetches a file that `list` gave, and returns its path.
  fs::path fetch_listed(std::string_view file);

  fs::path folder();

 private:
  std::optional<bool> answer_from_cache(std::string_view file, Need need);
  std::optional<Blob> ask_hub(std::string_view file, Need need);
  void choose_commit(std::string_view file);
  void use_cache_alone(const std::string& commit, std::string_view reason);
  [[noreturn]] void fail_offline(std::string_view file) const;

  HubClient hub_;
  HubCache cache_;
  OnDownload on_download_;
  std::optional<std::string> commit_;
  bool commit_is_chosen_ = false;
  bool cache_stands_in_ = false;               // for the choice of the commit
  bool hub_is_ruled_out_ = false;              // for optional files
  std::set<std::string, std::less<>> absent_;  // by the Hub's answers to this object
};

}  // namespace trireme

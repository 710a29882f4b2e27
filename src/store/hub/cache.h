#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "store/hub/blob.h"
#include "store/hub/name.h"
#include "store/hub/settings.h"
#include "store/listing.h"

namespace trireme {

// One repository's part of the cache that huggingface_hub uses:
//
//   models--OWNER--NAME/refs/REVISION            the commit that the revision last named
//                       blobs/ETAG               contents; ETAG*.incomplete while they arrive
//                       snapshots/COMMIT/FILE    a relative link to a blob
//                       .no_exist/COMMIT/FILE    empty: the commit has no such file
//                       .not_served/COMMIT/FILE  ours alone, and good for a day: a mirror gave a bare 404
//                       .listings/COMMIT/*.json  ours alone: the files in a folder
//   .locks/models--OWNER--NAME/ETAG.lock         under flock while a process writes that blob
//
// A data set has "datasets" for "models". Callers have checked that every name they pass is safe in a path.
class HubCache {
 public:
  HubCache(const HubSettings& settings, const HubName& repository);

  const fs::path& folder() const { return folder_; }
  fs::path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  bool is_writable() const;

  // The commit that `revision` last named, provided that some file of it is here.
  std::optional<std::string> commit_of(std::string_view revision) const;
  bool has(std::string_view commit, std::string_view file) const;
  bool is_known_absent(std::string_view commit, std::string_view file) const;
  bool was_lately_not_served(std::string_view commit, std::string_view file) const;
  fs::path listing_file(std::string_view commit, std::string_view folder, Depth depth) const;

  // These only save later requests, so a cache that cannot be written is no error.
  void record_commit(std::string_view revision, std::string_view commit) const;
  void record_absence(std::string_view commit, std::string_view file) const;
  void record_not_served(std::string_view commit, std::string_view file) const;

  // Puts the file in the snapshot. Unless the blob is here or another process brings it, `complete` is called
  // with a file that may hold the blob's first bytes, and must leave all of them there or throw.
  void add(std::string_view commit, std::string_view file, const Blob& blob,
           const std::function<void(const fs::path&)>& complete) const;

 private:
  fs::path folder_;
  fs::path locks_;
  bool use_symlinks_;
  Milliseconds lock_timeout_;
};

}  // namespace trireme

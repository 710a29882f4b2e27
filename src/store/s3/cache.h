#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "store/listing.h"
#include "store/progress.h"
#include "store/s3/client.h"

namespace trireme {

// A bucket's objects as local files, in a cache that processes may share:
//
//   $TRIREME_CACHE/s3/BUCKET/listings/HASH.json    the last answer to a look-up
//                            files/HASH/NAME       an object, by its server, key, ETag and size
//                            files/HASH.incomplete while it arrives, with HASH.lock under flock
//                            folders/HASH/NAME     a relative link to one, for readers that take a folder
//
// If the server is out of reach or refuses, a look-up that was made before gets its last answer, with a warning.
class S3Cache {
 public:
  S3Cache(const std::string& bucket, S3Settings settings, OnDownload on_download);

  std::string location(std::string_view key) const { return client_.location(key); }

  // Without the markers of folders.
  Listing list(const std::string& prefix, Depth depth);
  // Nothing if there is no such object, and also if the server will not say, as it does not for an absent key to
  // those who may list only part of the bucket. `throw_any_denial` then gives its reason.
  std::optional<ListedFile> find(const std::string& key);
  void throw_any_denial() const;

  fs::path fetch(const ListedFile& object);

  // The folder for this state of these objects. It holds those that have been fetched into it.
  fs::path folder_for(const Listing& objects) const;
  void fetch_as(const ListedFile& object, const fs::path& link);

 private:
  Listing look_up(std::string_view question, const std::function<Listing(S3Effort)>& ask);
  fs::path saved_answer(std::string_view question) const;
  std::string hash_of(std::string_view text) const;
  void download(const ListedFile& object, const fs::path& partial);

  S3Client client_;
  fs::path folder_;
  OnDownload on_download_;
  bool cache_stands_in_ = false;
  std::optional<InputError> denial_;
};

}  // namespace trireme

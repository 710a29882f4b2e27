#pragma once

// Reading and listing what a bucket holds.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "store/listing.h"
#include "store/s3/client.h"

namespace trireme {

// The objects whose keys start with `prefix`, sorted by key. At one level, those with no "/" after the prefix.
Listing list_objects(S3Client& client, const std::string& prefix, Depth depth, S3Effort effort = S3Effort::kRetries);

struct ObjectFacts {
  ListedFile file;
  HttpResponse answer;  // for its metadata
};

// Nothing if there is no such object. It needs no right to list the bucket.
std::optional<ObjectFacts> describe_object(S3Client& client, const std::string& key,
                                           S3Effort effort = S3Effort::kRetries);

struct ObjectRange {
  std::string key;
  std::string etag;  // that the object must have; if empty, the one that it has when the first byte arrives
  int64_t offset;
  int64_t bytes;
};

// Gives `take` each byte of the range once, in order. A broken transfer goes on from where it stopped.
void read_object(S3Client& client, ObjectRange range, const std::function<void(std::string_view piece)>& take);

}  // namespace trireme

#pragma once

#include <string>
#include <string_view>

namespace trireme {

struct S3Settings;

// s3://bucket/key. As in AWS's own tools, the key is taken as it is written: "%20" is three characters.
struct S3Url {
  // Throws InputError, also for a key with a control character or a part that is empty, "." or "..".
  static S3Url parse(std::string_view text);

  // The key as the start of the keys in a folder: "" or "key/".
  std::string as_folder() const;

  std::string bucket;
  std::string key;  // may be empty, or end in "/"
};

// Where the requests about a key go.
struct S3Address {
  // An empty key is the bucket itself.
  static S3Address of(const S3Settings& settings, std::string_view region, std::string_view bucket,
                      std::string_view key);

  std::string origin() const { return scheme + "://" + host; }

  std::string scheme;
  std::string host;  // with any port
  std::string path;  // percent-encoded
};

}  // namespace trireme

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "store/http.h"
#include "store/s3/credentials.h"
#include "store/storage.h"

namespace trireme {

struct S3Settings {
  // Reads the variables and files that AWS's own tools read. A malformed one is an InputError.
  static S3Settings from_environment();

  Credentials credentials;  // if anonymous, the profile's are used
  AwsProfileSource profile;
  std::string endpoint;                // with no final slash; empty for AWS
  std::optional<bool> bucket_in_host;  // by default, on AWS only
  std::string region = "us-east-1";    // a first guess, which the server may correct
  std::string certificates;            // a file; empty for the system's

  int attempts = 8;
  Milliseconds first_pause{250};
  Milliseconds connect_timeout{10'000};
  Milliseconds stall_timeout{20'000};         // TRIREME_S3_TIMEOUT
  Milliseconds brief_connect_timeout{2'000};  // when the caller can do without an answer
  Milliseconds lock_timeout{900'000};         // for another process whose download makes no progress
  int64_t part_bytes = Storage::kUploadBytes;
  int keys_per_page = 1000;
};

// Safe in a host name and in a header.
bool is_region(std::string_view text);

}  // namespace trireme

#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "store/s3/profile.h"

namespace trireme {

// Only `source` may go into a message.
struct Credentials {
  // From AWS_ACCESS_KEY_ID and its companions. Half a pair is an InputError.
  static Credentials from_environment();

  // Throws InputError for half a pair, whose parts have these names, and for what could not go into a header.
  void check(std::string_view id_name, std::string_view secret_name) const;
  bool is_anonymous() const { return key_id.empty(); }
  bool appear_in(std::string_view text) const;
  bool operator==(const Credentials&) const = default;

  std::string key_id;
  std::string secret;
  std::string session_token;  // empty for lasting keys
  std::string source;         // "AWS_ACCESS_KEY_ID" or a file and line; if anonymous, the file that had none
};

// Gives the fixed credentials or, if those are anonymous, a profile's. It asks no server for them.
// Threads may share one.
class CredentialSource {
 public:
  CredentialSource(Credentials fixed, AwsProfileSource profile)
      : fixed_(std::move(fixed)), profile_(std::move(profile)) {}

  // Reads the files again, since temporary keys are renewed there during a run. A file that has become unusable may
  // be half written, so the last keys stand in; with none, it is an InputError.
  Credentials current();
  bool can_change() const { return fixed_.is_anonymous(); }

 private:
  Credentials fixed_;
  AwsProfileSource profile_;
  std::mutex mutex_;
  Credentials last_;
};

}  // namespace trireme

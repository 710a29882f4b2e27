#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/files.h"

namespace trireme {

// A profile's name, and the two files in which AWS's tools keep profiles.
struct AwsProfileSource {
  static AwsProfileSource from_environment();

  std::string name = "default";
  std::string variable;  // the one that gave the name; empty if none did
  fs::path credentials_file;
  fs::path config_file;
};

// One profile's settings from both files, of which the credentials file wins. A setting that is indented under
// another is named "s3.addressing_style". Those of the profile's [services] section count as the profile's own.
class AwsProfile {
 public:
  // A file that is absent has no profiles. A malformed one is an InputError, and so is the lack of a named profile.
  static AwsProfile read(const AwsProfileSource& source);

  std::string operator[](std::string_view setting) const;  // empty if absent
  std::string place_of(std::string_view setting) const;    // "/home/me/.aws/config:7"

 private:
  struct Entry {
    std::string value;
    std::string place;
  };
  using Section = std::map<std::string, Entry, std::less<>>;

  static std::map<std::string, Section> read_sections(const fs::path& path);

  Section entries_;
};

}  // namespace trireme

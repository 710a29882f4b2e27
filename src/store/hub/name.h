#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "store/words.h"

namespace trireme {

// "owner/model@revision", where the owner and the revision are optional. Both fields are safe to use in a path.
struct HubName {
  static std::optional<HubName> parse(std::string_view text);

  std::string shown() const;                                                               // without "@main"
  std::string path() const { return is_dataset ? "datasets/" + repository : repository; }  // in the Hub's URLs
  const char* noun() const { return is_dataset ? "data set" : "model"; }
  // The end of a remedy, since a model's name looks like a relative path.
  const char* folder_hint() const { return is_dataset ? "" : "; if you meant a folder, check its path"; }

  std::string repository;
  std::string revision;  // a branch, a tag or a commit
  bool is_dataset = false;
};

// hf://datasets/owner/name[@revision][/path], or hf://datasets/[owner/]name[@revision][/folder/]#[config/]split.
// A "/" in a revision is written %2F, but for refs/pr/N and refs/convert/X.
struct DatasetUrl {
  static DatasetUrl parse(std::string_view text);  // throws InputError

  HubName name;
  std::string path;  // safe in a path. It may be empty, or end in "/"
  std::string config;
  std::string split;  // empty if the URL names files
};

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

}  // namespace trireme

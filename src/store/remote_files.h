#pragma once

// Data files in S3 and on the Hugging Face Hub, as local files:
//
//   s3://bucket/PATH                            cached in $TRIREME_CACHE/s3
//   hf://datasets/owner/name[@revision][/PATH]  cached in the Hugging Face cache
//
// PATH is a file, a folder or a glob, in which `*`, `?` and `[...]` stop at "/" and `**` does not.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "store/progress.h"

namespace trireme {

// It starts with any scheme. A path may hold "://" after a slash.
bool is_url(std::string_view source);

// It starts with s3:// or hf://, so it is no path and must not be normalised like one.
bool is_remote(std::string_view source);

struct RemoteFile {
  std::string url;  // for messages
  fs::path path;    // ends in the file's own name; its contents never change
};

// Picks among a folder's files, at any depth, by their names relative to it: "a.jsonl", "test/b.csv".
using FileFilter = std::function<bool(std::string_view name)>;

// The files that `source` names, sorted by name, downloaded unless the cache has their present contents. Only a folder
// is passed through `wanted`. Processes may share the cache: one downloads while the others wait. If the server is out
// of reach, an earlier call's files stand in, with a warning.
//
// A source that is malformed, refused, or names no wanted file is an InputError; a failing download is a RunError.
std::vector<RemoteFile> fetch_remote_files(const std::string& source, const FileFilter& wanted,
                                           const OnDownload& on_download);

}  // namespace trireme

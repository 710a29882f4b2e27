#include "store/remote_files.h"

#include "base/error.h"

namespace trireme {

bool is_remote(std::string_view source) { return source.starts_with("s3://") || source.starts_with("hf://"); }

std::vector<RemoteFile> fetch_remote_files(const std::string& source, const FileFilter&, const OnDownload&) {
  throw InputError(source, "remote files are not supported yet", "download them first");
}

}  // namespace trireme

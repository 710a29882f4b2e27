#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "diagnose/explain/line_reader.h"
#include "diagnose/explain/line_shape.h"

namespace trireme::diagnose {

struct LogFile {
  fs::path path;  // "-" is stdin
  Who who;        // where a launcher keeps a log for each rank

  std::string name() const { return path == "-" ? "stdin" : path.string(); }
};

// A file itself, or the logs anywhere under a folder, sorted; of torchrun's attempts, only the last. A path that is
// not there is an InputError.
std::vector<LogFile> find_logs(const fs::path& path);

// A compressed file is an InputError.
ByteSource open_log(const LogFile& log);

}  // namespace trireme::diagnose

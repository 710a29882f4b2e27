#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "data/reader.h"

namespace trireme {

struct CacheSettings {
  fs::path folder;
  std::string set_name;  // for the log
  uint64_t tokenizer_fingerprint = 0;
  // It counts only for the sets that it shapes, so plain text is not tokenised again for a new template or date.
  uint64_t chat_fingerprint = 0;
  bool required = false;  // a folder that cannot be written to is an error, rather than a warning
};

struct PreparedSet : ReadSamples {
  fs::path file;        // empty if the cache could not take it
  bool reused = false;  // another process made it
};

// The files' samples, mapped from the cache. If it lacks them, one process reads them into it while the others wait.
PreparedSet prepare_set(std::span<const DataFile> files, const ReadOptions& options, const EncodingSettings& settings,
                        const CacheSettings& cache);

}  // namespace trireme

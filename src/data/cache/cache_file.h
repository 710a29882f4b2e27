#pragma once

// A file of tokenised samples, little-endian throughout:
//
//   "TRITOKEN", the version (u32) and the bytes of an id (u32)
//   the samples' words (i32), then zeros up to a multiple of 8 bytes
//   a SampleEntry for each sample; in version 1, only its first 32 bytes
//   the ReadReport, as JSON
//   the counts of words, entries and bytes of JSON, and a checksum of the entries and the JSON (u64 each)

#include <cstdint>
#include <optional>

#include "base/files.h"
#include "data/reader.h"

namespace trireme {

inline constexpr uint32_t kCacheVersion = 2;

// Streams samples to a file, which goes with the writer unless it has been given another name. Throws RunError.
class CacheWriter : public SampleSink {
 public:
  explicit CacheWriter(fs::path draft);
  ~CacheWriter() override;

  void append(const SampleBuffer& samples) override;
  void restart() override;
  // Returns once the whole file is on the disk.
  void finish(const ReadReport& report);

 private:
  fs::path entries_path() const;

  fs::path draft_;
  std::optional<File> file_;
  std::optional<File> entries_;  // kept apart until the end
  int64_t words_ = 0;
  int64_t samples_ = 0;
  int64_t unsent_bytes_ = 0;
};

// Maps the file, and checks its index and up to 256 MiB of its samples. A damaged file is an InputError.
ReadSamples map_cache_file(const fs::path& path);

}  // namespace trireme

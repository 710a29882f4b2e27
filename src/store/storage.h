#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// A file that is being written. It appears under its name, whole, when `finish` returns; dropped before that, it
// leaves nothing.
class Upload {
 public:
  virtual ~Upload() = default;

  virtual void append(std::span<const std::byte> bytes) = 0;
  // Returns once every byte is durable.
  virtual void finish() = 0;
};

struct StoredFile {
  std::string name;
  int64_t bytes = 0;
};

// A tree of files on a disk or in S3. Names are relative, with "/" between their parts. Threads may share one.
// What the medium fails to do, after any retries, is a RunError; a place that can never work is an InputError.
class Storage {
 public:
  // The most memory that an Upload holds, for files of up to 10,000 times that.
  static constexpr int64_t kUploadBytes = int64_t{16} << 20;

  virtual ~Storage() = default;

  // For messages: a path, or s3://bucket/key.
  virtual std::string location(std::string_view name) const = 0;

  // The files under `folder`, at any depth, sorted by name; "" is the whole tree. A folder that is absent has none.
  virtual std::vector<StoredFile> list(std::string_view folder) const = 0;
  // Fills all of `to`. A file that is absent, or ends too soon, is a RunError.
  virtual void read(std::string_view name, int64_t offset, std::span<std::byte> to) const = 0;

  // Exactly `bytes` must be appended. An earlier file of that name stays until `finish`.
  virtual std::unique_ptr<Upload> create(std::string_view name, int64_t bytes) = 0;
  // What is absent is no error.
  virtual void remove(std::string_view name) = 0;
  // With any uploads under it that a killed process left unfinished.
  virtual void remove_folder(std::string_view folder) = 0;

  std::string read_all(const StoredFile& file) const;
  void write(std::string_view name, std::string_view contents);
};

bool is_s3_url(std::string_view location);

// `location` is a folder or s3://bucket/prefix. Touches neither yet.
std::unique_ptr<Storage> open_storage(const std::string& location);

}  // namespace trireme

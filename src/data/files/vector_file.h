#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"

namespace trireme {

// Rows that each have an id and a vector. All ids of a file are numbers, or all are texts.
struct VectorRows {
  std::vector<int64_t> numbers;
  std::vector<std::string> texts;
  std::span<const float> vectors;  // [rows, width]

  int64_t size() const { return std::ssize(numbers) + std::ssize(texts); }
  int64_t width() const { return std::ssize(vectors) / size(); }
};

// A file of such rows, as Parquet, HDF5 or JSON Lines by its name. It appears only at `finish`, and whole.
class VectorFile {
 public:
  static constexpr const char* kVectorColumn = "embedding";

  class Format;

  // A name with another ending, or a place that cannot be written, is an InputError.
  explicit VectorFile(const fs::path& path);
  VectorFile(const VectorFile&) = delete;
  VectorFile& operator=(const VectorFile&) = delete;
  ~VectorFile();

  // The first rows, of which there must be some, decide the columns.
  void append(const std::string& id_column, const VectorRows& rows);
  void finish();

 private:
  fs::path path_;
  std::string ending_;
  File draft_;  // locked
  std::unique_ptr<Format> format_;
  bool is_finished_ = false;
};

}  // namespace trireme

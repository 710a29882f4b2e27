#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/quantization.h"
#include "store/weight_files.h"

namespace trireme {

// A matrix that files hold in NF4, FP8 or MXFP4, as codes and scales. Its rows are its outputs, those of one expert
// after another, even in a family whose other matrices are transposed.
class QuantizedTensor {
 public:
  // The name of the matrix of which a tensor of this name gives the scales or the state; nothing for other names.
  static std::optional<std::string> matrix_marked_by(std::string_view name);

  // A part that is missing or misshapen is an InputError.
  QuantizedTensor(const WeightFiles& files, const StoredTensor& mark);

  const std::vector<int64_t>& shape() const { return shape_; }
  const std::vector<const StoredTensor*>& parts() const { return parts_; }
  bool can_give(const RowFormat& format) const;
  const RowFormat& format() const { return format_; }

  // Both are for a run of one row, from the matrix's `start`-th value on, and thread-safe.
  void read_record(const RowFormat& format, int64_t start, int64_t cols, std::span<uint32_t> record) const;
  void read(int64_t start, std::span<float> values) const;

 private:
  void open_nf4(const std::string& name, const StoredTensor& state);
  void open_fp8(const std::string& name, const StoredTensor& scales);
  void open_mxfp4(const std::string& name, const StoredTensor& blocks);
  const StoredTensor& take(const std::string& name);
  void require(bool holds, const StoredTensor& part, std::string_view expected) const;
  void check_levels(const StoredTensor& table, std::span<const float> expected) const;
  void read_floats(const StoredTensor& tensor, int64_t first, std::span<std::byte> to) const;
  void read_codes(int64_t start, int64_t cols, std::span<std::byte> to) const;

  const WeightFiles& files_;
  RowFormat format_;
  std::vector<int64_t> shape_;
  std::vector<const StoredTensor*> parts_;
  StoredTensor codes_;  // as bytes, whatever type the file gives them
  const StoredTensor* spans_ = nullptr;
  const StoredTensor* blocks_ = nullptr;
  float offset_ = 0;
  int64_t rows_per_scale_ = 1;  // of FP8
};

// A model's WeightFiles, in which the parts of each quantised matrix appear as one tensor in fp32.
class DecodedFiles {
 public:
  explicit DecodedFiles(const fs::path& folder);
  DecodedFiles(const DecodedFiles&) = delete;
  DecodedFiles& operator=(const DecodedFiles&) = delete;

  // As in WeightFiles.
  const std::vector<StoredTensor>& tensors() const { return tensors_; }
  const StoredTensor* find(std::string_view name) const;
  const fs::path& file_of(const StoredTensor& tensor) const;
  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* to) const;

  // Null for a tensor that is stored as it is.
  const QuantizedTensor* quantized(const StoredTensor& tensor) const;

 private:
  WeightFiles files_;
  std::map<std::string, QuantizedTensor, std::less<>> quantized_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string_view, const StoredTensor*> by_name_;
};

}  // namespace trireme

#pragma once

#include <hdf5.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

// Closes what the library opened. Negative if the call failed.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept : id_(other.id_) { other.id_ = H5I_INVALID_HID; }
  Hdf5Handle& operator=(Hdf5Handle&&) = delete;
  ~Hdf5Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

// A data set of whole numbers, of the shape [rows], [rows, L] or [rows, C, L], or of rows that differ in length.
// It is read from first row to last, a band of rows at a time. Anything else is an InputError.
class Hdf5Array {
 public:
  // `place` is for messages. An array that `may_name_rows` may also have a text, or any 64 bits, for each row.
  Hdf5Array(Hdf5Handle data_set, std::string place, bool may_name_rows = false);

  int64_t rows() const { return static_cast<int64_t>(shape_.front()); }
  // Of rows that differ in length, only their count.
  std::span<const hsize_t> shape() const { return shape_; }
  // Whether each row is one number.
  bool is_flat() const { return shape_.size() == 1 && !ragged_; }

  // As a number, a list or a list of lists.
  void append_json(int64_t row, std::string& json);
  [[noreturn]] void fail(std::string_view problem, std::string_view remedy) const;

 private:
  std::span<const int64_t> values_of(int64_t row);
  void read_band(int64_t first);
  void read_texts(int64_t first, int64_t count);
  void read(hid_t type, int64_t first, void* to) const;

  Hdf5Handle data_set_;
  std::string place_;
  std::vector<hsize_t> shape_;
  bool ragged_ = false;
  bool floating_ = false;
  bool has_texts_ = false;
  bool is_unsigned_ = false;
  bool exceeds_int64_ = false;  // then all are written as texts
  int64_t row_size_ = 1;
  int64_t band_rows_ = 0;

  int64_t band_first_ = 0;
  int64_t band_end_ = 0;
  std::vector<int64_t> values_;
  std::vector<std::string> texts_;
  std::vector<int64_t> starts_;  // of ragged rows
};

// The library's own words for its last failure on this thread.
std::string last_hdf5_error();

}  // namespace trireme

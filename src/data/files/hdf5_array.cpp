#include "data/files/hdf5_array.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/pulse.h"
#include "base/tensor.h"
#include "base/wording.h"
#include "data/files/json_text.h"

namespace trireme {
namespace {

constexpr int64_t kMostValuesInARow = 1 << 24;
constexpr int64_t kUsualBand = 1 << 18;
constexpr int64_t kLargestBand = 1 << 24;
constexpr int64_t kRaggedRowGuess = 1024;

void append_list(std::span<const int64_t> values, std::string& json) {
  json += '[';
  for (const int64_t value : values) {
    append_json_comma(json);
    append_json_number(value, json);
  }
  json += ']';
}

}  // namespace

Hdf5Array::Hdf5Array(Hdf5Handle data_set, std::string place, bool may_name_rows)
    : data_set_(std::move(data_set)), place_(std::move(place)) {
  const Hdf5Handle type(H5Dget_type(*data_set_));
  ragged_ = H5Tget_class(*type) == H5T_VLEN;
  const H5T_class_t kind = H5Tget_class(ragged_ ? *Hdf5Handle(H5Tget_super(*type)) : *type);
  floating_ = kind == H5T_FLOAT && !ragged_;

  const Hdf5Handle space(H5Dget_space(*data_set_));
  const int rank = H5Sget_simple_extent_ndims(*space);
  const bool names_rows = may_name_rows && rank == 1 && !ragged_;
  has_texts_ = names_rows && kind == H5T_STRING;
  is_unsigned_ = names_rows && kind == H5T_INTEGER && H5Tget_sign(*type) == H5T_SGN_NONE;
  if (kind != H5T_INTEGER && kind != H5T_ENUM && !floating_ && !has_texts_)  // h5py stores booleans as an enumeration
    fail("it does not hold whole numbers", "store token ids in HDF5, and text in another format");
  if (rank < 1 || rank > (ragged_ ? 1 : 3))
    fail(fmt::format("it has {}", count_of(rank, "dimension")),
         "store ids as [tokens], [rows, length] or [rows, channels, length]");
  shape_.resize(rank);
  H5Sget_simple_extent_dims(*space, shape_.data(), nullptr);
  for (int i = 1; i < rank; ++i) {
    if (shape_[i] == 0 || shape_[i] > static_cast<hsize_t>(kMostValuesInARow / row_size_))
      fail(fmt::format("its rows are empty, or have more than {}", count_of(kMostValuesInARow, "number")),
           "store a long run of ids as [tokens]");
    row_size_ *= static_cast<int64_t>(shape_[i]);
  }

  const Hdf5Handle creation(H5Dget_create_plist(*data_set_));
  const H5D_layout_t layout = H5Pget_layout(*creation);
  if (rows() != 0 && layout != H5D_VIRTUAL && H5Dget_storage_size(*data_set_) == 0)
    fail("it has a shape, but nothing was ever written to it", "write the file again");
  // A band is whole chunks where it can be, since each chunk that it touches is decompressed.
  std::vector<hsize_t> chunk(rank, 1);
  if (layout == H5D_CHUNKED) H5Pget_chunk(*creation, rank, chunk.data());
  const int64_t size = ragged_ ? kRaggedRowGuess : row_size_;
  const auto chunk_rows = static_cast<int64_t>(std::clamp<hsize_t>(chunk.front(), 1, kLargestBand));
  band_rows_ = std::min(round_up(divide_up(kUsualBand, size), chunk_rows), kLargestBand / size);
}

void Hdf5Array::append_json(int64_t row, std::string& json) {
  const std::span<const int64_t> values = values_of(row);
  if (has_texts_) return append_json_string(texts_[row - band_first_], json);
  if (exceeds_int64_) return append_json_string(std::to_string(static_cast<uint64_t>(values.front())), json);
  if (is_flat()) return append_json_number(values.front(), json);
  if (shape_.size() < 3) return append_list(values, json);
  json += '[';
  for (size_t at = 0; at < values.size(); at += shape_.back()) {
    append_json_comma(json);
    append_list(values.subspan(at, shape_.back()), json);
  }
  json += ']';
}

std::span<const int64_t> Hdf5Array::values_of(int64_t row) {
  if (row >= band_end_) read_band(row);
  const int64_t within = row - band_first_;
  if (ragged_) return std::span(values_).subspan(starts_[within], starts_[within + 1] - starts_[within]);
  return std::span(values_).subspan(within * row_size_, row_size_);
}

// The library clamps a number that 64 bits cannot hold, and no vocabulary reaches that far, so it is refused later.
void Hdf5Array::read_band(int64_t first) {
  band_first_ = first;
  band_end_ = std::min(rows(), first + band_rows_);
  const int64_t count = (band_end_ - first) * row_size_;
  values_.clear();
  if (ragged_) {
    std::vector<hvl_t> lists(count);
    read(*Hdf5Handle(H5Tvlen_create(H5T_NATIVE_INT64)), first, lists.data());
    starts_ = {0};
    for (const hvl_t& list : lists) {
      values_.insert(values_.end(), static_cast<int64_t*>(list.p), static_cast<int64_t*>(list.p) + list.len);
      starts_.push_back(std::ssize(values_));
      H5free_memory(list.p);
    }
  } else if (has_texts_) {
    read_texts(first, count);
  } else if (floating_) {
    std::vector<double> numbers(count);
    read(H5T_NATIVE_DOUBLE, first, numbers.data());
    for (const double number : numbers) {
      if (number != std::floor(number) || std::abs(number) > 0x1p53)
        fail(fmt::format("row {} holds {}, not an id", first + std::ssize(values_) / row_size_ + 1, number),
             "store whole numbers");
      values_.push_back(static_cast<int64_t>(number));
    }
  } else {
    values_.resize(count);
    read(is_unsigned_ ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64, first, values_.data());
    exceeds_int64_ |= is_unsigned_ && std::ranges::min(values_) < 0;
  }
  pulse::beat();
}

void Hdf5Array::read_texts(int64_t first, int64_t count) {
  constexpr size_t kLongestName = 256;
  const Hdf5Handle type(H5Dget_type(*data_set_));
  values_.resize(count);
  texts_.clear();
  if (H5Tis_variable_str(*type) > 0) {
    std::vector<char*> texts(count);
    read(*type, first, static_cast<void*>(texts.data()));
    for (char* text : texts) {
      texts_.emplace_back(text != nullptr ? text : "");
      H5free_memory(text);
    }
    return;
  }
  const size_t size = H5Tget_size(*type);
  if (size > kLongestName) fail(fmt::format("its texts have {} bytes each", size), "store shorter ids");
  std::string all(count * size, '\0');
  read(*type, first, all.data());
  for (size_t at = 0; at < all.size(); at += size) texts_.emplace_back(&all[at], ::strnlen(&all[at], size));
}

void Hdf5Array::read(hid_t type, int64_t first, void* to) const {
  std::vector<hsize_t> start(shape_.size());
  std::vector<hsize_t> count = shape_;
  start.front() = first;
  count.front() = band_end_ - first;
  const Hdf5Handle in_file(H5Dget_space(*data_set_));
  const Hdf5Handle in_memory(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
  H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
  if (H5Dread(*data_set_, type, *in_memory, *in_file, H5P_DEFAULT, to) >= 0) return;
  fail(fmt::format("cannot read from row {}: {}", first + 1, last_hdf5_error()),
       "copy the file again; if it is compressed with LZF or Blosc, write it with gzip or set HDF5_PLUGIN_PATH");
}

void Hdf5Array::fail(std::string_view problem, std::string_view remedy) const {
  throw InputError(place_, problem, remedy);
}

std::string last_hdf5_error() {
  std::string words;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* to) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(to) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &words);
  return shorten(words, 120);
}

}  // namespace trireme

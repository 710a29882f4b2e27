#include "data/files/vector_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/wording.h"
#include "data/files/hdf5_array.h"
#include "data/files/parquet/loader.h"

namespace trireme {

class VectorFile::Format {
 public:
  Format() = default;
  Format(const Format&) = delete;
  Format& operator=(const Format&) = delete;
  virtual ~Format() = default;

  virtual void append(const VectorRows& rows) = 0;
  virtual void close() = 0;
};

namespace {

constexpr const char* kMakeRoom = "check that its disk has room";

std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

class JsonVectors final : public VectorFile::Format {
 public:
  JsonVectors(const fs::path& path, const std::string& id_column)
      : file_(path, File::Mode::kReplace), key_(json_string(id_column)) {}

  void append(const VectorRows& rows) override {
    std::string lines;
    for (int64_t i = 0; i < rows.size(); ++i) {
      lines +=
          fmt::format("{{{}:{},\"{}\":[{}]}}\n", key_,
                      rows.texts.empty() ? std::to_string(rows.numbers[i]) : json_string(rows.texts[i]),
                      VectorFile::kVectorColumn, fmt::join(rows.vectors.subspan(i * rows.width(), rows.width()), ","));
    }
    file_.write(lines);
  }
  void close() override {}

 private:
  File file_;
  std::string key_;
};

class Hdf5Vectors final : public VectorFile::Format {
 public:
  Hdf5Vectors(const fs::path& path, const std::string& id_column, const VectorRows& first)
      : path_(path), id_type_(H5Tcopy(first.texts.empty() ? H5T_NATIVE_INT64 : H5T_C_S1)) {
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    if (!first.texts.empty()) {
      H5Tset_size(*id_type_, H5T_VARIABLE);
      H5Tset_cset(*id_type_, H5T_CSET_UTF8);
    }
    const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_file_locking(*access, false, true);  // the VectorFile holds the lock
    file_.emplace(checked(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access)));
    ids_.emplace(create(id_column, *id_type_, 0));
    vectors_.emplace(create(VectorFile::kVectorColumn, H5T_NATIVE_FLOAT, first.width()));
  }

  void append(const VectorRows& rows) override {
    const std::vector<const char*> texts = c_strings(rows.texts);
    extend(**ids_, *id_type_, rows.size(), 0,
           texts.empty() ? static_cast<const void*>(rows.numbers.data()) : texts.data());
    extend(**vectors_, H5T_NATIVE_FLOAT, rows.size(), rows.width(), rows.vectors.data());
    rows_ += rows.size();
  }
  void close() override { checked(H5Fflush(**file_, H5F_SCOPE_GLOBAL)); }

 private:
  // A width of 0 stands for one value in each row.
  Hdf5Handle create(const std::string& name, hid_t type, hsize_t width) const {
    constexpr hsize_t kChunkValues = 1 << 14;
    const int rank = width > 0 ? 2 : 1;
    const std::array<hsize_t, 2> shape = {0, width};
    const std::array<hsize_t, 2> most = {H5S_UNLIMITED, width};
    const std::array<hsize_t, 2> chunk = {1 + kChunkValues / std::max<hsize_t>(width, 16), width};
    const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_chunk(*creation, rank, chunk.data());
    const Hdf5Handle space(H5Screate_simple(rank, shape.data(), most.data()));
    return Hdf5Handle(checked(H5Dcreate2(**file_, name.c_str(), type, *space, H5P_DEFAULT, *creation, H5P_DEFAULT)));
  }

  void extend(hid_t array, hid_t type, hsize_t rows, hsize_t width, const void* values) const {
    const std::array<hsize_t, 2> start = {rows_, 0};
    const std::array<hsize_t, 2> count = {rows, width};
    const std::array<hsize_t, 2> shape = {rows_ + rows, width};
    checked(H5Dset_extent(array, shape.data()));
    const Hdf5Handle in_file(H5Dget_space(array));
    const Hdf5Handle in_memory(H5Screate_simple(width > 0 ? 2 : 1, count.data(), nullptr));
    H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    checked(H5Dwrite(array, type, *in_memory, *in_file, H5P_DEFAULT, values));
  }

  hid_t checked(hid_t result) const {
    if (result < 0) throw RunError(path_.string(), "cannot write it: " + last_hdf5_error(), kMakeRoom);
    return result;
  }

  fs::path path_;
  Hdf5Handle id_type_;
  std::optional<Hdf5Handle> file_;
  std::optional<Hdf5Handle> ids_;
  std::optional<Hdf5Handle> vectors_;
  hsize_t rows_ = 0;
};

class ParquetVectors final : public VectorFile::Format {
 public:
  ParquetVectors(const fs::path& path, const std::string& id_column, const VectorRows& first)
      : path_(path), module_(load_parquet_module(path)) {
    check(module_.create(path.c_str(), id_column.c_str(), !first.texts.empty(), VectorFile::kVectorColumn,
                         first.width(), &writer_));
  }
  ~ParquetVectors() override {
    if (writer_ != nullptr) module_.finish(writer_);
  }

  void append(const VectorRows& rows) override {
    check(module_.append(writer_, rows.size(), rows.numbers.data(), c_strings(rows.texts).data(), rows.vectors.data()));
  }
  void close() override { check(module_.finish(std::exchange(writer_, nullptr))); }

 private:
  void check(const char* failure) const {
    if (failure != nullptr) throw RunError(path_.string(), "cannot write it: " + shorten(failure, 200), kMakeRoom);
  }

  fs::path path_;
  const TriremeParquet& module_;
  void* writer_ = nullptr;
};

std::string checked_ending(const fs::path& path) {
  std::string ending = lower_case(path.extension().string());
  if (!is_one_of(ending, {".parquet", ".h5", ".hdf5", ".jsonl"}))
    throw InputError(path.string(), "its ending names no format for vectors", "use .parquet, .h5 or .jsonl");
  if (fs::is_directory(path)) throw InputError(path.string(), "it is a folder", "name a file");
  if (ending == ".parquet") load_parquet_module(path);
  return ending;
}

// Its name is fixed, so that the next run replaces what a killed one has left.
File locked_draft(const fs::path& path) {
  make_folder(path.parent_path());
  File draft(path.parent_path() / ("." + path.filename().string() + ".partial"), File::Mode::kAppend);
  if (!draft.try_lock())
    throw InputError(path.string(), "another command is writing it", "wait for that, or name another file");
  return draft;
}

}  // namespace

VectorFile::VectorFile(const fs::path& path)
    : path_(fs::absolute(path)), ending_(checked_ending(path_)), draft_(locked_draft(path_)) {}

VectorFile::~VectorFile() {
  format_.reset();
  std::error_code ignored;
  if (!is_finished_) fs::remove(draft_.path(), ignored);
}

void VectorFile::append(const std::string& id_column, const VectorRows& rows) {
  if (!format_ && ending_ == ".parquet") format_ = std::make_unique<ParquetVectors>(draft_.path(), id_column, rows);
  if (!format_ && ending_ == ".jsonl") format_ = std::make_unique<JsonVectors>(draft_.path(), id_column);
  if (!format_) format_ = std::make_unique<Hdf5Vectors>(draft_.path(), id_column, rows);
  format_->append(rows);
}

void VectorFile::finish() {
  format_->close();
  format_.reset();
  draft_.sync();
  fs::rename(draft_.path(), path_);
  is_finished_ = true;
  sync_folder(path_.parent_path());
}

}  // namespace trireme

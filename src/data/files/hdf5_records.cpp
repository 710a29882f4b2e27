#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "data/files/hdf5_array.h"
#include "data/files/json_text.h"
#include "data/files/records.h"
#include "data/rows/column_names.h"

namespace trireme {
namespace {

constexpr int64_t kIdsAtOnce = 1 << 13;

// The library prints its failures unless it is told not to, on each thread.
void keep_quiet() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

Hdf5Handle open_file(const DataFile& file) {
  keep_quiet();
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(*access, true, true);  // go on where the file system has no locks
  Hdf5Handle handle(H5Fopen(file.path.c_str(), H5F_ACC_RDONLY, *access));
  if (*handle >= 0) return handle;
  throw InputError(file.name, "cannot open it as HDF5: " + last_hdf5_error(),
                   "close the program that writes it, or copy it again");
}

std::vector<std::string> names_in(hid_t file, const std::string& group) {
  std::vector<std::string> names;
  const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* to) -> herr_t {
    static_cast<std::vector<std::string>*>(to)->emplace_back(name);
    return 0;
  };
  H5Literate_by_name(file, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names, H5P_DEFAULT);
  return names;
}

std::string usual_ids_name(const std::vector<std::string>& names) {
  for (const std::string_view usual : {"input_ids", "token_ids", "tokens", "ids"}) {
    const auto found = std::ranges::find(names, usual, column_key);
    if (found != names.end()) return *found;
  }
  return names.size() == 1 ? names.front() : "";
}

class Hdf5Records : public RecordSource {
 public:
  Hdf5Records(const DataFile& file, const std::string& ids_name, const std::function<bool(std::string_view)>& wanted,
              std::span<const ArraySpec> required)
      : file_(open_file(file)) {
    const size_t slash = ids_name.rfind('/') + 1;
    const std::string group = "/" + ids_name.substr(0, slash);
    std::vector<std::string> names = names_in(*file_, group);
    const std::string ids = ids_name.empty() ? usual_ids_name(names) : ids_name.substr(slash);
    const auto open = [&](const std::string& name) {
      return Hdf5Handle(H5Dopen2(*file_, (group + name).c_str(), H5P_DEFAULT));
    };
    if (ids.empty() || *open(ids) < 0) {
      for (std::string& name : names) name = fmt::format("'{}'", shorten(name));
      throw InputError(
          file.name,
          fmt::format("there is no array '{}'; the {} has {}", ids_name.empty() ? "input_ids" : shorten(ids_name),
                      slash > 0 ? "group" : "file", names.empty() ? "nothing" : list_of(names)),
          "set data.columns.ids to the array's name, or to GROUP/NAME");
    }

    columns_.push_back({ids_name.empty() ? "input_ids" : ids_name, {open(ids), file.name + ": " + shorten(ids)}});
    for (const std::string& name : names) {
      if (name == ids || !wanted(name)) continue;
      columns_.push_back({name, {open(name), file.name + ": " + shorten(name), /*may_name_rows=*/true}});
    }
    require_arrays(file, required);
    for (const Column& column : columns_) {
      const Hdf5Array& array = column.array;
      if (array.rows() == count()) continue;
      array.fail(
          fmt::format("it has {}, but '{}' has {}", count_of(array.rows(), "row"), shorten(ids), format_count(count())),
          "write the same rows to each");
    }
  }

  std::optional<int64_t> rows() const override { return count(); }

  // A flat array is one long document.
  std::optional<Record> next() override {
    if (next_ >= count()) return std::nullopt;
    keep_quiet();
    const bool flat = columns_.front().array.is_flat();
    const int64_t end = std::min(count(), next_ + (flat ? kIdsAtOnce : 1));
    Record record{.text = "{",
                  .number = next_ + 1,
                  .running = flat,
                  .first = !flat || next_ == 0,
                  .last = !flat || end == count()};
    for (Column& column : columns_) {
      append_json_key(column.name, record.text);
      if (flat) record.text += '[';
      for (int64_t row = next_; row < end; ++row) {
        if (row > next_) record.text += ',';
        column.array.append_json(row, record.text);
      }
      if (flat) record.text += ']';
    }
    record.text += '}';
    next_ = end;
    return record;
  }

 private:
  struct Column {
    std::string name;
    Hdf5Array array;
  };

  void require_arrays(const DataFile& file, std::span<const ArraySpec> required) const {
    std::map<std::string, std::string> sides;
    for (const ArraySpec& spec : required) {
      const auto is_it = [&](const Column& column) { return column_key(column.name) == spec.name; };
      const auto found = &spec == required.data() ? columns_.begin() : std::ranges::find_if(columns_, is_it);
      std::vector<std::string> actual;
      for (const hsize_t side : found == columns_.end() ? std::span<const hsize_t>() : found->array.shape())
        actual.push_back(std::to_string(side));
      std::vector<std::string> wanted = spec.shape;
      const auto could_be = [](const std::string& side, const std::string& name) {
        return !is_digits(name) || side == name;
      };
      const bool has_form = std::ranges::equal(actual, wanted, could_be);
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (has_form && !is_digits(wanted[i])) sides.emplace(wanted[i], actual[i]);
        if (const auto known = sides.find(wanted[i]); known != sides.end()) wanted[i] = known->second;
      }
      if (actual == wanted) continue;
      const std::string shape = fmt::format("[{}]", fmt::join(wanted, ", "));
      if (found != columns_.end()) {
        found->array.fail(fmt::format("it has the shape [{}], and the model needs {}", fmt::join(actual, ", "), shape),
                          "write it in that shape");
      }
      throw InputError(
          file.name,
          fmt::format("there is no array '{}'; beside {} of the shape [{}], the model needs one of the shape {}",
                      spec.name, columns_.front().name, fmt::join(columns_.front().array.shape(), ", "), shape),
          spec.name.starts_with("target") ? "add it; a file that was written for inference has no targets to train on"
                                          : "add it");
    }
  }

  int64_t count() const { return columns_.front().array.rows(); }

  Hdf5Handle file_;
  std::vector<Column> columns_;
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<RecordSource> hdf5_records(const DataFile& file, const std::string& ids_name,
                                           const std::function<bool(std::string_view name)>& wanted,
                                           std::span<const ArraySpec> required) {
  return std::make_unique<Hdf5Records>(file, ids_name, wanted, required);
}

}  // namespace trireme

#include <fmt/format.h>

#include "base/error.h"
#include "base/pulse.h"
#include "base/wording.h"
#include "data/files/parquet/loader.h"
#include "data/files/records.h"

namespace trireme {
namespace {

class ArrowRecords : public RecordSource {
 public:
  ArrowRecords(const DataFile& file, FileFormat format, bool parses_json)
      : name_(file.name), is_parquet_(format == FileFormat::kParquet), module_(load_parquet_module(file.name)) {
    check(module_.open(file.path.c_str(), is_parquet_, parses_json, &reader_, &rows_));
  }
  ~ArrowRecords() override { module_.close(reader_); }

  std::optional<int64_t> rows() const override { return rows_; }

  std::optional<Record> next() override {
    const char* json = nullptr;
    size_t size = 0;
    check(module_.next(reader_, &json, &size));
    pulse::beat();
    if (size == 0) return std::nullopt;
    if (size <= kLongestRow) return Record{.text = std::string(json, size), .number = ++done_};
    return Record{.number = ++done_,
                  .fault = BadRow{"the row is longer than " + format_bytes(kLongestRow), "split it"}};
  }

 private:
  void check(const char* failure) const {
    if (failure == nullptr) return;
    throw InputError(done_ > 0 ? fmt::format("{}: after row {}", name_, done_) : name_,
                     fmt::format("cannot read it as {}: {}", is_parquet_ ? "Parquet" : "Arrow", shorten(failure, 200)),
                     "copy or download it again");
  }

  std::string name_;
  bool is_parquet_;
  const TriremeParquet& module_;
  void* reader_ = nullptr;
  int64_t rows_ = 0;
  int64_t done_ = 0;
};

}  // namespace

std::unique_ptr<RecordSource> arrow_records(const DataFile& file, FileFormat format, bool parses_json) {
  return std::make_unique<ArrowRecords>(file, format, parses_json);
}

}  // namespace trireme

#pragma once

// The readers of each format. All give a row as a JSON object, so what its columns mean is decided in one place.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "data/files/array_spec.h"
#include "data/files/data_file.h"
#include "data/files/text_input.h"
#include "data/read_options.h"
#include "data/rows/row.h"

namespace trireme {

struct Record {
  std::string text;    // JSON, unless `plain`
  int64_t number = 0;  // of the line that it starts in; of the row, in a file without lines
  std::optional<BadRow> fault;
  bool plain = false;
  bool running = false;  // running text or ids, which is cut into windows unless the job says otherwise

  // A long document comes in pieces, which are tokenised at the same time.
  bool first = true;
  bool last = true;
  size_t context = 0;  // how many bytes at the start of a plain piece repeat the end of the piece before
};

class RecordSource {
 public:
  RecordSource() = default;
  RecordSource(const RecordSource&) = delete;
  RecordSource& operator=(const RecordSource&) = delete;
  virtual ~RecordSource() = default;

  // Nothing at the end. A fault after which the next row cannot be found is an InputError.
  virtual std::optional<Record> next() = 0;
  // For a file without lines.
  virtual std::optional<int64_t> rows() const { return std::nullopt; }
};

// Tells the user of something in the file that was not taken as a row.
using OnNote = std::function<void(int64_t line, std::string text)>;
// Whether a table's line is its header: whether it names the columns of a sample.
using HeaderTest = std::function<bool(std::span<const std::string> cells)>;
// Whether the tokens of `text` start with those of its first `at` bytes.
using CutTest = std::function<bool(std::string_view text, size_t at)>;

// JSON Lines, an array of rows, or indented rows one after another. With `is_sample`, an array of messages is itself a
// row, unless that test takes the keys of a message for the columns of a sample.
std::unique_ptr<RecordSource> json_records(TextInput input, const HeaderTest& is_sample = {});

// A table whose cells are parted by commas, semicolons, tabs or bars. `usual` is taken if the header has one column.
// Empty rows are left out; with `keeps_empty_text`, not the "" by which such a table writes an empty cell.
std::unique_ptr<RecordSource> csv_records(TextInput input, char usual, const HeaderTest& is_header, OnNote note,
                                          bool keeps_empty_text = false);
// Whether the text starts with the header of such a table, of two columns or more.
bool starts_with_header(std::string_view text, const HeaderTest& is_header);

// Plain text. With `may_cut`, a file that is one document comes in pieces.
std::unique_ptr<RecordSource> text_records(TextInput input, TextUnit unit, CutTest may_cut);

// The array `ids_name`, or if that is empty the one that holds the ids; and those beside it that are `wanted`.
std::unique_ptr<RecordSource> hdf5_records(const DataFile& file, const std::string& ids_name,
                                           const std::function<bool(std::string_view name)>& wanted,
                                           std::span<const ArraySpec> required = {});

// `format` is kParquet or kArrow. Unless it `parses_json`, a value of Arrow's JSON type is given as a string.
std::unique_ptr<RecordSource> arrow_records(const DataFile& file, FileFormat format, bool parses_json);

// One shard. See MdsColumns for what becomes of its columns.
std::unique_ptr<RecordSource> mds_records(std::unique_ptr<ByteStream> bytes, const ReadOptions& options,
                                          const std::function<bool(std::string_view name)>& goes_with_ids);

}  // namespace trireme

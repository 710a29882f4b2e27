#pragma once

// The columns of an MDS shard, as MosaicML's `streaming` encodes them.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "data/read_options.h"

namespace trireme {

// Takes little-endian numbers and runs of bytes from the front of a row. Too few bytes are a BadRow.
class MdsBytes {
 public:
  explicit MdsBytes(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  std::string_view take(uint64_t count);
  uint64_t take_unsigned(size_t width);

 private:
  std::string_view rest_;
};

class MdsColumns {
 public:
  // `config` is the JSON at a shard's start. Raw bytes are ids in `tokens`, in the job's column of ids, and wherever
  // `goes_with_ids` says. Unless the job names columns, an array `tokens` is given as `input_ids`.
  MdsColumns(const Json& config, const ReadOptions& options,
             const std::function<bool(std::string_view name)>& goes_with_ids);

  // A row as a JSON object, in which pictures and pickles are null. A damaged row is a BadRow.
  std::string json_of(std::string_view row) const;

 private:
  struct Column {
    std::string name;
    std::string kind;             // the encoding, up to its first colon
    std::string element;          // of an array or of raw ids, as "int32"; empty if each cell says
    std::vector<uint64_t> shape;  // of an array; empty if each cell says
    uint64_t size = 0;            // of a cell in bytes; 0 if each row says
  };

  static Column read_column(const Json& name, const Json& encoding, const Json& size);
  static void append_cell(const Column& column, std::string_view cell, std::string& json);

  std::vector<Column> columns_;
};

}  // namespace trireme

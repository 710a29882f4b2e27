#pragma once

#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "data/encoding/document.h"
#include "data/encoding/encoding_settings.h"
#include "data/files/records.h"
#include "data/read_report.h"
#include "data/rows/row_slice.h"

namespace trireme {

// A row on its way from a file to its samples.
struct RowInFlight {
  Record record;
  int64_t file = 0;
  bool has_lines = true;
  Document document;
  std::string_view found_by;
  std::string_view passed_over;
  bool empty_response = false;
  bool left_out = false;  // by the job's template
  bool undesirable = false;
  AlpacaStyle alpaca = AlpacaStyle::kAuto;

  std::string position() const;  // to follow the file's name
};

// Rows that are read together, then tokenised together, then written together.
struct RowBlock {
  std::vector<RowInFlight> rows;
  std::vector<size_t> task_ends;  // a task is a thread's turn
  std::vector<ReadReport::Note> notes;
  std::exception_ptr failure;  // of the file, after these rows; a bad row before it is named first

  bool empty() const { return rows.empty() && notes.empty() && !failure; }
};

// The records of several files, one after another.
class RecordStream {
 public:
  // All three must outlive it. It gives only the rows of the options' slice, and may read the files to count them.
  RecordStream(std::span<const DataFile> files, const ReadOptions& options, const EncodingSettings& settings);

  // Replaces the block with one of about `tasks` tasks; with an empty one at the end.
  void read(RowBlock& block, size_t tasks);
  int64_t first_row() const { return range_.first; }
  double share_done() const;

 private:
  int64_t count_rows();
  std::optional<Record> next_in_range();
  std::optional<Record> next();
  void open();

  std::span<const DataFile> files_;
  const ReadOptions& options_;
  const EncodingSettings& settings_;
  std::vector<int64_t> starts_ = {0};  // of each file, in the bytes of all
  RowRange range_;

  int64_t row_ = 0;  // among those of all files
  size_t file_ = 0;
  int64_t bytes_read_ = 0;
  int64_t number_ = 0;
  std::vector<ReadReport::Note> notes_;
  std::unique_ptr<RecordSource> source_;
};

}  // namespace trireme

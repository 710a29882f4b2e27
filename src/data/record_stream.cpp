#include "data/record_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/pulse.h"
#include "data/encoding/token_ids.h"
#include "data/files/formats.h"
#include "data/rows/column_names.h"

namespace trireme {

std::string RowInFlight::position() const {
  return has_lines ? fmt::format(":{}", record.number) : fmt::format(": row {}", record.number);
}

RecordStream::RecordStream(std::span<const DataFile> files, const ReadOptions& options,
                           const EncodingSettings& settings)
    : files_(files), options_(options), settings_(settings) {
  for (const DataFile& file : files) {
    std::error_code error;
    const auto size = static_cast<int64_t>(fs::file_size(file.path, error));
    starts_.push_back(starts_.back() + (error ? 0 : size));
  }
  if (const std::optional<RowSlice> slice = RowSlice::parse(options.rows))
    range_ = slice->among(slice->needs_count() ? count_rows() : 0);
}

int64_t RecordStream::count_rows() {
  int64_t rows = 0;
  while (const std::optional<Record> record = next()) {
    rows += record->last ? 1 : 0;
    pulse::beat();
  }
  file_ = 0;
  notes_.clear();
  return rows;
}

void RecordStream::read(RowBlock& block, size_t tasks) {
  constexpr size_t kTaskBytes = 1 << 15;
  constexpr size_t kBytesPerRow = 128;  // so that a block of tiny rows stays small too
  block = {};
  try {
    for (size_t in_block = 0, in_task = 0; in_block < tasks * kTaskBytes;) {
      std::optional<Record> record = next_in_range();
      if (!record) break;
      const size_t bytes = record->text.size() + kBytesPerRow;
      block.rows.push_back({std::move(*record), static_cast<int64_t>(file_), !source_->rows()});
      in_block += bytes;
      in_task += bytes;
      if (in_task < kTaskBytes) continue;
      block.task_ends.push_back(block.rows.size());
      in_task = 0;
    }
  } catch (...) {
    block.failure = std::current_exception();
    source_.reset();
    file_ = files_.size();
  }
  block.task_ends.push_back(block.rows.size());
  block.notes = std::exchange(notes_, {});
}

std::optional<Record> RecordStream::next_in_range() {
  while (row_ < range_.end) {
    std::optional<Record> record = next();
    if (!record) break;
    const bool is_wanted = row_ >= range_.first;
    row_ += record->last ? 1 : 0;
    if (is_wanted) return record;
    pulse::beat();
  }
  return std::nullopt;
}

std::optional<Record> RecordStream::next() {
  for (; file_ < files_.size(); ++file_) {
    if (!source_) open();
    if (std::optional<Record> record = source_->next()) {
      number_ = record->number;
      return record;
    }
    source_.reset();
  }
  return std::nullopt;
}

void RecordStream::open() {
  bytes_read_ = 0;
  number_ = 0;
  const auto goes_with_ids = [this](std::string_view name) {
    const auto is_named = [&](const ChannelSpec& channel) { return column_key(channel.column) == column_key(name); };
    const auto is_it = [&](std::string_view column) { return column_key(column) == column_key(name); };
    if (settings_.use == RowUse::kTexts &&
        (settings_.id_column.empty() ? std::ranges::any_of(kIdColumns, is_it) : is_it(settings_.id_column)))
      return true;
    return describes_ids(name) || (marks_borders(name) && !options_.ignored.extras && !options_.ignored.has(name)) ||
           std::ranges::any_of(settings_.channels, is_named) || (!name.empty() && is_named(settings_.class_column));
  };
  // A template goes around the whole text, and only documents to imitate may come in pieces.
  CutTest cut;
  if (options_.templates == Templates() && settings_.use == RowUse::kImitation) {
    cut = [this](std::string_view text, size_t at) {
      return may_cut(settings_.tokenizer(), text, at, options_.tokenising);
    };
  }
  const auto note = [this](int64_t line, std::string text) {
    if (notes_.size() <= 4 * ReadReport::kMostNotes)
      notes_.push_back({static_cast<int64_t>(file_), fmt::format(":{}", line), std::move(text)});
  };
  source_ =
      open_records(files_[file_], {options_, goes_with_ids, cut, note, bytes_read_, settings_.use, settings_.arrays});
}

double RecordStream::share_done() const {
  if (!source_) return 1;
  const auto size = static_cast<double>(starts_[file_ + 1] - starts_[file_]);
  const std::optional<int64_t> rows = source_->rows();
  const double within = rows ? size * static_cast<double>(number_) / static_cast<double>(std::max<int64_t>(*rows, 1))
                             : static_cast<double>(bytes_read_);
  return (static_cast<double>(starts_[file_]) + within) / static_cast<double>(std::max<int64_t>(starts_.back(), 1));
}

}  // namespace trireme

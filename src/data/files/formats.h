#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "data/files/records.h"

namespace trireme {

// By the extension, under .gz or .zst; kAuto if that does not tell.
FileFormat format_by_name(std::string_view name);

struct RecordSettings {
  const ReadOptions& options;
  std::function<bool(std::string_view name)> goes_with_ids;
  CutTest may_cut;
  OnNote note;
  int64_t& bytes_read;  // counts up as a file with lines is read
  RowUse use = RowUse::kImitation;
  std::span<const ArraySpec> arrays;
};

// Opens the file as data.format says, or else as its first bytes or its name do.
std::unique_ptr<RecordSource> open_records(const DataFile& file, const RecordSettings& settings);

}  // namespace trireme

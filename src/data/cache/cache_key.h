#pragma once

#include <cstdint>
#include <span>

#include "data/encoding/encoding_settings.h"
#include "data/files/data_file.h"
#include "data/read_options.h"

namespace trireme {

// Changes when any of the files is written to, replaced or moved, and costs no reading.
uint64_t stamp_of(std::span<const DataFile> files);

int64_t bytes_in(std::span<const DataFile> files);

// A hash of the files' contents. For large files it is kept in `folder` under their stamp, so that one process reads
// them, once.
uint64_t contents_hash(std::span<const DataFile> files, const fs::path& folder);

// A hash of all that decides the samples, but for the chat template.
uint64_t cache_key(uint64_t contents, std::span<const DataFile> files, const ReadOptions& options,
                   const EncodingSettings& settings, uint64_t tokenizer_fingerprint);

}  // namespace trireme

#pragma once

#include <span>

#include "base/files.h"
#include "data/encoder.h"

namespace trireme {

// Reads and tokenises JSON Lines files on all threads. The first bad row is an InputError that names its line.
SampleSet read_samples(std::span<const fs::path> files, const Columns& columns, const EncodingSettings& settings);

}  // namespace trireme

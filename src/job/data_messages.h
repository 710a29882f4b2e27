#pragma once

// What users are told of their data. Nothing is left out of a set without one of these saying so.

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "data/reader.h"
#include "model/objective_settings.h"

namespace trireme {

// The files that a folder or a glob stands for, and what else is in a local folder.
void log_files(std::string_view source, std::span<const DataFile> files);
void log_report(std::string_view key, std::span<const DataFile> files, const ReadSamples& read, int64_t max_length);
// The fields that were not read, but for those in `named`, to which it adds them.
void log_unread(std::string_view key, const ReadReport& report, std::set<std::string>& named);
void log_counts(std::string_view key, const SampleSet& samples, const ObjectiveSettings& objective);
// Each set's share of an epoch, if they are weighted.
void log_mixture(std::span<const std::string> keys, const SampleSet& samples);

// Dropping the longest rows skews what is learnt, so more than a few of them are an InputError. `allowed` is the
// model's limit.
void require_few_long_rows(std::string_view place, const ReadReport& report, int64_t max_length, int64_t allowed);
// A set with nothing to learn from is an InputError that says why.
void require_targets(std::string_view place, std::span<const DataFile> files, const ReadSamples& read,
                     int64_t max_length);

}  // namespace trireme

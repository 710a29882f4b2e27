#pragma once

// When two jobs are the same, so that one may go on where the other stopped.

#include <string>
#include <string_view>

#include "job/job.h"
#include "model/weight_source.h"
#include "train/checkpoint/manifest.h"

namespace trireme {

// The names of a JobRecord's fingerprints, which appear in messages.
namespace fingerprint {
inline constexpr const char* kConfig = "the model's config.json";
inline constexpr const char* kWeights = "the model's weights";
inline constexpr const char* kTrainingData = "the training data";
inline constexpr const char* kEvaluationData = "the evaluation data";
}  // namespace fingerprint

std::string as_hex(uint64_t hash);

// Whether the key only says where files are. Hosts and later runs may have them elsewhere, so their contents count.
bool names_a_place(std::string_view key);

// Gives the job's `auto`s that decide the result, as precision does, the values that they took in the earlier run.
// Keys that the job leaves unset keep the defaults under which that run began.
void keep_earlier_choices(Job& job, const JobRecord& earlier);
// The job with the earlier run's memory settings too, if it has the same layout; else nothing.
std::optional<Job> with_earlier_memory_settings(Job job, int ranks, const JobRecord& earlier);

// Throws an InputError that lists what differs, if that would change the training. The duration, the layout,
// evaluation, checkpoints and the export may differ. Only the fingerprints that both have are compared.
void require_same_job(const Job& job, const std::map<std::string, std::string>& fingerprints, const JobRecord& earlier,
                      const std::string& folder);

// A checkpoint leaves frozen weights out, so they must still be those that it was trained with.
void check_starting_weights(const JobRecord& record, const WeightSource& weights, const Job& job);

}  // namespace trireme

#pragma once

#include <map>
#include <string>
#include <vector>

#include "job/inputs.h"
#include "plan/workload.h"
#include "supervise/ranks.h"
#include "train/checkpoint/saved_weights.h"

namespace trireme {

// What a command reads before it plans.
struct RunInputs {
  RunInputs(const Job& job, bool trains, const OnDownload& on_download);

  Inputs files;
  SampleSet train;  // empty unless it trains
  std::vector<NamedSamples> eval;
  Workload workload;

  // Of the config and the data, as a JobRecord has them.
  std::map<std::string, std::string> fingerprints() const;
};

// Opens the job's starting weights and checks their headers, on all ranks, which must then have the same.
SharedWeights open_weights(const Job& job, Inputs& inputs, const Ranks& ranks);

}  // namespace trireme

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/order.h"
#include "job/inputs.h"
#include "step/settings.h"

namespace trireme {

// What a job asks of the machine, apart from its layout.
struct Workload {
  Architecture architecture;
  int64_t max_length = 0;
  bool trains = true;
  BatchLimits batch;
  ObjectiveSettings objective;
  DecodingLimits decoding;  // as if one rank were to generate all at once
  int64_t most_batch_tokens = 0;
  int64_t data_bytes = 0;         // that every rank allocates for the samples
  int64_t longest_whole_row = 0;  // no advice lowers max_length below it, which would lose rows
};

// `eval` may be empty.
Workload training_workload(const Job& job, const Inputs& inputs, const SampleSet& train,
                           std::span<const NamedSamples> eval);
Workload evaluation_workload(const Job& job, const Inputs& inputs, std::span<const NamedSamples> eval);

// What `plan` knows of a job's data. If the files or the tokenizer are not on this machine, it assumes that every
// sample has the full length and that all its tokens are targets.
struct PlanningData {
  PlanningData(const Job& job, Inputs& inputs);
  PlanningData(const PlanningData&) = delete;
  PlanningData& operator=(const PlanningData&) = delete;

  bool assumed;
  SampleSet samples;
  Workload workload;
  std::vector<Sample> batch;       // the one for the dry run: the first with a target, or GRPO's at its largest
  std::optional<int64_t> updates;  // in the run; unknown for epochs of data that is not here

 private:
  void assume_full_batch();

  SampleSet stand_in_;
};

}  // namespace trireme

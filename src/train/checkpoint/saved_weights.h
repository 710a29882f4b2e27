#pragma once

#include <functional>
#include <memory>

#include "job/inputs.h"
#include "parallel/training_state.h"
#include "train/checkpoint/checkpoint.h"

namespace trireme {

// A checkpoint's tensors of one kind. Those that it lacks, as frozen weights, come from `rest`.
SharedWeights saved_tensors(std::shared_ptr<const Checkpoint> checkpoint, Kept kind, SharedWeights rest = nullptr);

// With model.quantize=nf4, what a checkpoint has trained in full is quantised too.
SharedWeights quantized_as_asked(const Job& job, const Architecture& architecture, SharedWeights saved);

// The weights with which the job starts: its model's, or those of train.from. What that checkpoint lacks comes from
// the one that its own run started from, and so on down to the model. Tensors that do not fit are an InputError.
// `job` has its train.precision resolved.
SharedWeights starting_weights(const Job& job, Inputs& inputs);

// Resolves model.trainable_tokens=auto if the checkpoint of train.from trained any, and so too a classifier's classes.
void inherit_choices(Job& job);

// Calls `open` when it is first used, if ever.
SharedWeights opened_on_demand(std::function<SharedWeights()> open);

// The job that wrote the record.
Job job_of(const JobRecord& record, const std::string& place);

}  // namespace trireme

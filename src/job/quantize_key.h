#pragma once

// model.quantize, and what it means for a source that is quantised already.

#include "job/job.h"
#include "job/model_origin.h"

namespace trireme {

// Makes `config`'s quantization_config say which weights will be quantised, since checkpoints and adapters keep that
// config. `before` is its architecture. `origin` may be null, and a plan downloads no weights to look at them.
void describe_quantization(const Job& job, const Architecture& before, ModelOrigin* origin, bool is_plan,
                           nlohmann::json& config);

// Decides whether they stay packed. An adapter cannot be merged into those that do, so it `only_runs` beside them if
// the job does no more; else they are expanded.
void choose_packing(const Job& job, ModelOrigin* origin, bool only_runs, Architecture& architecture);

// An InputError if the job would train a weight that is quantised.
void require_frozen_quantization(const Job& job, const Architecture& architecture);

}  // namespace trireme

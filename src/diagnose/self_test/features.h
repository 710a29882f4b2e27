#pragma once

// What a job or a trial asks of a device beyond the ops that every job has, such as "Lion" or "ALiBi". A trial matters
// to a job if the job has all its features.

#include <set>
#include <string>

#include "device/table/op_table.h"
#include "step/settings.h"

namespace trireme {

using Features = std::set<std::string>;

Features features_of(const OpCase& op_case);
// From a traced update of the whole model.
Features features_of(const StepSettings& settings);
// The same update's largest head in attention; 0 if it has none.
int64_t largest_head(const StepSettings& settings);

}  // namespace trireme

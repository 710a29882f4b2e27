#pragma once

#include <optional>
#include <string_view>

#include "diagnose/explain/findings.h"
#include "diagnose/explain/marked_line.h"

namespace trireme::diagnose {

// Adds what `line` says of the job's size and kind.
void read_job_shape(const MarkedLine& line, JobShape& job);

// The pid in NCCL's "host:pid:tid [device]".
std::optional<int> nccl_pid(std::string_view text);

}  // namespace trireme::diagnose

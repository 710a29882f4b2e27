#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace trireme {

// When Slurm will end this job: from $SLURM_JOB_END_TIME, or before Slurm 23.02 from squeue. Nothing outside Slurm
// or without a limit; if Slurm does not say, that is worth a warning.
std::optional<std::chrono::steady_clock::time_point> slurm_time_limit();

// squeue's "1-02:03:04", "2:03:04" or "3:04", in seconds.
std::optional<double> parse_time_left(std::string_view text);

}  // namespace trireme

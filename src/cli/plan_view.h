#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/advice.h"
#include "plan/search.h"

namespace trireme {

struct Plan {
  Job asked;
  Cluster cluster;
  bool data_is_assumed = false;
  Resolution resolution;
  DryRun dry_run;
  std::optional<int64_t> updates;
  std::vector<Advice> advice;
  std::optional<RankedLayout> faster;

  std::optional<double> run_seconds() const;
};

// For a terminal: a bar for each kind of device and one for the fullest node, against what they have.
std::string memory_bars(const Plan& plan, bool in_colour);
std::string plan_as_text(const Plan& plan, const std::string& bars);
std::string plan_as_json(const Plan& plan);

std::string search_as_text(const std::vector<RankedLayout>& layouts, const Cluster& cluster);
std::string search_as_json(const std::vector<RankedLayout>& layouts);

}  // namespace trireme

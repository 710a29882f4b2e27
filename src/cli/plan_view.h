#pragma once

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
  Rehearsal rehearsal;
  std::vector<Advice> advice;
};

std::string plan_as_text(const Plan& plan);
std::string plan_as_json(const Plan& plan);

std::string search_as_text(const std::vector<RankedLayout>& layouts, const Cluster& cluster);
std::string search_as_json(const std::vector<RankedLayout>& layouts);

}  // namespace trireme

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace trireme::report {

// A value per update or evaluation. One that was not finite is NaN.
struct Series {
  std::vector<int64_t> steps;
  std::vector<double> values;
};

// What a run's folder tells of it, whether it has ended or not.
struct RunHistory {
  std::string name;
  fs::path folder;
  Json status;
  std::string training_data;  // these two are the samples' fingerprints
  std::string evaluation_data;
  std::vector<Json> events;
  std::string job;                              // as YAML
  std::map<std::string, std::string> settings;  // the same, by dotted key

  Series loss;
  Series learning_rate;
  Series gradient_norm;
  Series tokens_per_second;
  Series expert_load;  // these three are empty for a model that has none
  Series idle_experts;
  Series balancing_loss;
  std::map<std::string, Series> evaluations;  // losses by set
  // What an objective or eval.score adds: by the chart's title, and then by the line's name.
  std::map<std::string, std::map<std::string, Series>> more_charts;
  std::map<std::string, Json> last_evaluations;  // by set
  double tokens = 0;
  double seconds = 0;
  int64_t unreadable_lines = 0;
};

// Throws an InputError if the folder is not a run's.
RunHistory read_history(const fs::path& folder);

}  // namespace trireme::report

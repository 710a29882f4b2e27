#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/json_writer.h"
#include "report/run_history.h"

namespace trireme::report {

// Which of some runs did best. Only figures from the same data and objective are compared.
struct Comparison {
  explicit Comparison(std::span<const RunHistory> runs);

  std::optional<size_t> best;
  std::string metric;   // by which it is: "eval_score", "eval_loss" or "loss"
  std::string verdict;  // a sentence, which says why if there is no best; empty for one run
  std::vector<std::string> differing_keys;
};

// "finished", "stopped", "failed" or "running, or killed".
std::string_view outcome_of(const Json& ending);

// What `trireme report` prints, with --json and without.
JsonValue comparison_json(std::span<const RunHistory> runs);
std::string comparison_table(std::span<const RunHistory> runs);

}  // namespace trireme::report

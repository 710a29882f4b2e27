#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/objective_settings.h"

namespace trireme {

// Sums over a batch, on all ranks.
struct Score {
  double loss_sum = 0;
  double correct = 0;
  int64_t targets = 0;       // the terms of the loss: targets, pairs or texts
  std::vector<double> sums;  // op::PairLoss's `rewards`, or op::ClassLoss's `counts`

  // An auxiliary head's part. Its loss is a mean by the classes' weights.
  struct Auxiliary {
    double loss_weight = 0;
    double loss_sum = 0;
    double weights = 0;
    double correct = 0;
    double samples = 0;

    double loss() const { return weights > 0 ? loss_sum / weights : 0; }
  } auxiliary;

  double head_loss() const { return loss_sum / static_cast<double>(targets); }
  double loss() const { return (1 - auxiliary.loss_weight) * head_loss() + auxiliary.loss_weight * auxiliary.loss(); }
  double accuracy() const { return correct / static_cast<double>(targets); }

  void operator+=(const Score& more);
};

// A figure for metrics.jsonl, and for people.
struct Metric {
  std::string_view key;
  std::string_view label;
  double value = 0;
  bool is_share = false;
};

// What a score tells besides its loss.
std::vector<Metric> metrics_of(const ObjectiveSettings& objective, const Score& score);

// What the loss is the mean over: "target", "pair" or "text".
std::string_view term_of(const ObjectiveSettings& objective);

}  // namespace trireme

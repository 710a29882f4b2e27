#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"
#include "job/auto.h"
#include "model/objective_settings.h"

namespace trireme {

// What gives a reply its score.
struct ScorerSpec {
  enum class Kind { kNone, kFinalNumber, kExact, kRegex, kCommand };

  Kind kind = Kind::kNone;
  std::string regex;
  std::vector<std::string> command;  // a program and its arguments; no shell reads them
  fs::path folder;                   // in which it runs
  double timeout = 600;              // seconds without a further score

  explicit operator bool() const { return kind != Kind::kNone; }
  bool operator==(const ScorerSpec&) const = default;
};

// The job's `objective` keys, with their defaults.
struct ObjectiveSection {
  using Name = ObjectiveSettings::Name;
  enum class Loss { kSigmoid, kIpo, kSingleLabel, kMultiLabel, kRegression };

  Name name = Name::kLanguageModel;
  Auto<Loss> loss;
  Auto<double> beta;
  Auto<std::vector<std::string>> labels;
  int64_t generations = 8;
  int64_t max_tokens = 512;
  ScorerSpec reward;

  // Without the form of a classifier's loss, which may follow from the data.
  ObjectiveSettings settings() const {
    return {.name = name,
            .pair_form = loss == Loss::kIpo ? op::PairLoss::Form::kIpo : op::PairLoss::Form::kSigmoid,
            .beta = beta.value_or(name == Name::kDpo ? 0.1 : 0)};
  }
};

}  // namespace trireme

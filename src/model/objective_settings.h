#pragma once

#include "device/loss_ops.h"

namespace trireme {

// What the loss is.
struct ObjectiveSettings {
  enum class Name { kLanguageModel, kDpo, kClassification, kReward, kGrpo };

  Name name = Name::kLanguageModel;
  op::PairLoss::Form pair_form = op::PairLoss::Form::kSigmoid;
  op::ClassLoss::Form class_form = op::ClassLoss::Form::kSingleLabel;
  double beta = 0;  // DPO's, or the weight of GRPO's KL term

  bool takes_pairs() const { return name == Name::kDpo || name == Name::kReward; }
  bool has_classifier() const { return name == Name::kClassification || name == Name::kReward; }
  // The KL term needs the starting weights for texts that are not known beforehand.
  bool holds_reference() const { return name == Name::kGrpo && beta > 0; }
};

}  // namespace trireme

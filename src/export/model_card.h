#pragma once

#include <optional>
#include <string>

#include "job/job.h"

namespace trireme {

// What a model card can say of a model's training.
struct Provenance {
  const Job& job;
  std::string base;     // a Hub name or a path; a card never shows a path
  int64_t updates = 0;  // 0 for an adapter that was trained elsewhere, or a model that is only converted
  std::optional<double> eval_loss;
};

// The text of a README.md, with the Hub's front matter.
std::string model_card(const Architecture& architecture, const Provenance& provenance, bool is_adapter);

}  // namespace trireme

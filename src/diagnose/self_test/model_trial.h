#pragma once

#include <string>
#include <vector>

#include "data/sample.h"
#include "diagnose/self_test/tiny_models.h"

namespace trireme {

// Some updates of a tiny model in one precision, with what `reference` makes of them.
class ModelTrial {
 public:
  ModelTrial(const TinyModel& model, DType dtype, int updates);

  std::string name() const { return name_; }
  // Names the first gradient, loss, norm or weight that is too far off; empty if none is.
  std::string fault_of(Device& device) const;

  struct Values {
    std::string parameter;
    std::vector<float> values;
  };

 private:
  struct Training {
    std::vector<double> losses;
    std::vector<double> norms;
    std::vector<Values> first_gradients;
    std::vector<Values> movement;  // of the weights, over all updates
  };

  Training train(Device& device, Device& host) const;

  std::string name_;
  StepSettings settings_;
  std::vector<SampleSet> batches_;
  Training expected_;
};

}  // namespace trireme

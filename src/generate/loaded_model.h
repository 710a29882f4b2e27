#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "job/inputs.h"
#include "step/decoder.h"

namespace trireme {

// A model on one device that predicts the token after a text. It is loaded when first needed.
class LoadedModel {
 public:
  LoadedModel(const Job& job, Inputs& inputs);

  // Makes room for a text of that many tokens. To grow, it loads the model again, so it takes twice what it had.
  void reserve(int64_t positions);

  // The logits for the token after `text`, until the next call. What `text` shares with the last one is not run again.
  std::span<const float> predict(std::span<const int32_t> text);

 private:
  Inputs& inputs_;
  std::unique_ptr<Device> device_;
  DType dtype_;
  int64_t positions_ = 0;
  std::optional<Arena> arena_;
  std::optional<Decoder> decoder_;
  std::vector<int32_t> seen_;
};

}  // namespace trireme

#pragma once

#include <span>
#include <vector>

#include "comm/single.h"
#include "parallel/training_state.h"

namespace trireme {

// Runs the model forward over one growing text on one rank, keeping every block's keys and values.
class Decoder {
 public:
  Decoder(Architecture architecture, DType dtype, int64_t positions, Arena& arena);

  void load(const WeightSource& source);

  // Appends the tokens to the text, and returns the logits for the one after them, until the next call.
  std::span<const float> advance(std::span<const int32_t> tokens);
  // Forgets all of the text but its first `length` tokens.
  void rewind(int64_t length);

 private:
  void forward(std::span<const int32_t> tokens);

  Architecture architecture_;
  Device& device_;
  PassSettings pass_;
  SingleRank world_;
  Mesh mesh_;
  Placement placement_;
  TrainingState state_;
  Stage stage_;
  Flight flight_;
  std::vector<Tensor> cache_room_;
  std::vector<Tensor> caches_;
  Tensor wide_logits_;
  std::vector<float> logits_;
  int32_t length_ = 0;
};

}  // namespace trireme

#pragma once

#include <span>
#include <vector>

#include "comm/single.h"
#include "parallel/training_state.h"

namespace trireme {

// Runs the model forward over one growing text on one rank. Each layer keeps what it needs of the text so far.
class Decoder {
 public:
  Decoder(Architecture architecture, DType dtype, int64_t positions, Arena& arena);

  void load(const WeightSource& source);

  // Appends the tokens to the text, and returns the logits for the one after them, until the next call.
  std::span<const float> advance(std::span<const int32_t> tokens);
  // Forgets all of the text but its first `length` tokens. A recurrent model then reads those again.
  void rewind(int64_t length);

 private:
  // Runs the text from `past` on, up to one chunk of it.
  void forward(int32_t past);

  Architecture architecture_;
  Device& device_;
  PassSettings pass_;
  SingleRank world_;
  Mesh mesh_;
  Placement placement_;
  TrainingState state_;
  Stage stage_;
  SavedActivations chunk_;
  Tensor wide_logits_;
  std::vector<float> logits_;
  std::vector<int32_t> text_;
  int32_t seen_ = 0;       // how much of the text the layers' states hold
  int32_t first_row_ = 0;  // of rope's table, for the text that the layers have seen
};

}  // namespace trireme

#pragma once

#include <cstdint>
#include <vector>

#include "base/random.h"
#include "data/sample.h"

namespace trireme {

// BERT's masking. Of a sample's targets, 80% become the mask, 10% a random ordinary token, and 10% stay.
struct Masking {
  double rate = 0.15;
  int32_t mask_id = 0;
  int32_t vocabulary = 0;            // random tokens are below this,
  std::vector<int32_t> special_ids;  // and none of these, which are in rising order
  uint64_t seed = 0;

  // `rate` of `labelled`, rounded at random so that short samples have the same rate as long ones. The count is
  // known without drawing the masks, which keeps an update's targets cheap to add up.
  int64_t targets_among(int64_t labelled, uint64_t draw) const;
};

// Goes through a sample's positions in order, and draws its masks if it has any to draw. Allocates nothing.
class TokenWalk {
 public:
  struct Token {
    int32_t id;
    int32_t label;
  };

  explicit TokenWalk(const Sample& sample);
  Token next();

 private:
  int32_t replacement_for(int32_t id, uint64_t position) const;

  const Sample& sample_;
  RandomStream random_;
  int64_t position_ = 0;
  int64_t candidates_left_;
  int64_t targets_left_;
};

}  // namespace trireme

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/centred_table.h"
#include "model/layers/gain.h"

namespace trireme {

class Embedding;
class LayerBuilder;
struct EmbeddingContext;

// An embedding for events: a token's row of a centred table, plus op::Time2Vec of each of its times and its segment's
// row, each under a gain of its own. The model's channels are those times, and then the segment.
struct EventEmbeddingSpec {
  struct Time {
    std::string module;
    GainSpec gain;
    bool cosine = false;

    bool operator==(const Time&) const = default;
  };

  CentringSpec centring;
  std::vector<Time> times;
  int32_t first_timed_position = 0;
  std::string segments;  // their table, whose first row gets no gradient
  GainSpec segment_gain;

  // All but the tokens' table.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Embedding> build(const EmbeddingContext& context) const;

  bool operator==(const EventEmbeddingSpec&) const = default;
};

}  // namespace trireme

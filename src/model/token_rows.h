#pragma once

// PEFT's trainable tokens: a few rows of a frozen table that train beside the adapters. They are a small parameter of
// their own (Kind::kTokenRows), whole on every tensor-parallel rank, so the table needs no gradient or moments.

#include <span>
#include <vector>

#include "device/device.h"
#include "model/file_tensors.h"
#include "model/open_layer.h"

namespace trireme {

// Their part in the passes. Each call does nothing for a layer that has no such rows.
class TokenRows {
 public:
  // `table` is the embedding's or the head's.
  TokenRows(Device& device, const Module& table, std::span<const int32_t> ids);

  // Copies them over their places in this rank's slice of the table, which starts at `first_id`. The lookup and the
  // head's matmuls then run as they do without them.
  void put_in_table(const OpenLayer& layer, int64_t first_id) const;
  // Adds the lookup's gradient, from `d_stream` [L, W] and the `ids` [1, L] of its tokens.
  void add_lookup_gradient(const OpenLayer& layer, const Tensor& d_stream, const Tensor& ids, int64_t padding_id) const;
  // Adds the head's, from its input `hidden` [N, W] and the `d_logits` [N, C] of the ids from `first_id` on.
  void add_head_gradient(const OpenLayer& layer, const Tensor& d_logits, int64_t first_id, const Tensor& hidden) const;

 private:
  // Consecutive ids, which one op can take.
  struct Run {
    int64_t first_id;
    int64_t first_row;
    int64_t count;

    // Its part among `ids` ids from `from` on; it may be empty.
    Run within(int64_t from, int64_t ids) const;
  };

  Device& device_;
  const Module& table_;
  std::vector<Run> runs_;
};

// WeightSource::read for token rows that a source does not hold: they start as the table's, which `read_table` gives.
void read_rows_of_table(const Parameter& rows, int64_t first, std::span<float> values, const ReadRows& read_table);

}  // namespace trireme

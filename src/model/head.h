#pragma once

#include <optional>

#include "comm/collectives.h"
#include "model/head_adapter.h"
#include "model/token_rows.h"
#include "model/transform.h"

namespace trireme {

// The output head and the loss, on target positions only and a chunk of them at a time: the full logits never
// exist. A tensor-parallel rank holds a part of the vocabulary, which it goes through in slices.
class Head {
 public:
  Head(Arena& arena, Buffers& buffers, Collectives& group, const Architecture& architecture,
       const ParameterTable& table, const PassSettings& settings);

  // Adds to op::CrossEntropy's `totals` and, in a backward pass, `scale` times the loss's gradients. `weights` [1, N]
  // is optional.
  void cross_entropy(const HeadPass& pass, const Tensor& totals, float scale, const Tensor& weights);

  // The same in two steps, for weights that follow from the targets' log-probabilities [1, N]. Logits that are all in
  // one chunk are made only once.
  void log_probabilities(const HeadPass& pass, const Tensor& out);
  void backward(const HeadPass& pass, float scale, const Tensor& weights);

  // The logits [N, this rank's ids] of the targets' rows, until the next call. For a head that is one slice.
  Tensor logits(const HeadPass& pass);

 private:
  // Some of this rank's ids, and their logits for the present chunk.
  struct Slice {
    int64_t first;
    int64_t count;
    // Dense, with a column for each of the table's rows of padding. Those rows are zeros, so these columns are too.
    // The loss leaves them so, and they add nothing to any gradient.
    Tensor padded;

    Tensor logits() const { return padded.col_range(0, count); }
    Tensor of(const Tensor& table) const { return table.row_range(first, padded.cols); }
    Tensor of_bias(const Tensor& bias) const { return bias ? bias.col_range(first, padded.cols) : bias; }
  };

  // The targets [first, first + count) of a microbatch.
  struct Chunk {
    int64_t first;
    int64_t count;

    Tensor of(const Tensor& array) const { return array ? array.col_range(first, count) : array; }
  };

  template <class Body>
  void for_each_chunk(const HeadPass& pass, const Body& body);
  Slice slice(int64_t index, int64_t rows) const;
  void drop(const HeadPass& pass, const Chunk& chunk, const Tensor& values, DropSite site) const;
  void choose_rows(const HeadPass& pass, const Chunk& chunk);
  void compute(const HeadPass& pass, const Slice& slice);
  // `loss` lacks what the head has.
  void score_chunk(const HeadPass& pass, const Chunk& chunk, op::CrossEntropy loss);
  void join_summaries(const HeadPass& pass, const Chunk& chunk, op::CrossEntropy loss);
  // `gradient` lacks what is a slice's or the head's own.
  void differentiate_chunk(const HeadPass& pass, const Chunk& chunk, op::CrossEntropyBackward gradient);

  Device& device_;
  Collectives& group_;
  const HeadSpec& spec_;
  const Module& table_;
  const Module& bias_;
  int64_t first_id_;
  int64_t ids_;
  int64_t slices_;
  TokenRows token_rows_;
  std::optional<Transform> transform_;
  std::optional<UnitTable> unit_table_;
  std::optional<HeadAdapter> adapter_;
  Tensor matrix_;    // of the present microbatch: the table with its padding, or what stands for it
  Tensor chosen_;    // [rows, W]
  Tensor features_;  // of the present chunk: its rows of `chosen_`, after any transform
  Tensor d_chosen_;  // [rows, W] fp32
  Tensor logits_;
  Tensor summaries_;
  Tensor whole_;
  Tensor unread_totals_;
};

}  // namespace trireme

#pragma once

#include <optional>

#include "comm/collectives.h"
#include "model/token_rows.h"
#include "model/transform.h"

namespace trireme {

// The output head and the loss, on target positions only and a chunk of them at a time: the full logits never
// exist. A tensor-parallel rank holds a part of the vocabulary, which it goes through in slices.
class Head {
 public:
  struct Layers {
    const OpenLayer& ending;  // has the transform and the logits' bias
    const OpenLayer& table;
  };

  Head(Arena& arena, Collectives& group, const Architecture& architecture, const ParameterTable& table,
       const PassSettings& settings);

  // Adds to op::CrossEntropy's `totals`, from the normed stream `hidden` [T, W].
  void score(const Layers& layers, const Tokens& tokens, const Tensor& hidden, const Tensor& totals);

  // The same, and adds `scale` times the loss's gradients: the layers', and this rank's term of `d_hidden` [T, W].
  // If `d_hidden` is not given, it only scores.
  void score_and_backward(const Layers& layers, const Tokens& tokens, const Tensor& hidden, const Tensor& totals,
                          float scale, const Tensor& d_hidden);

  // The logits [rows.cols, V] for those rows of `hidden`, until the next call. For a head that is one slice.
  Tensor logits(const Layers& layers, const Tensor& hidden, const Tensor& rows);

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

  // The targets of the present chunk.
  struct Targets {
    Tensor ids;
    Tensor weights;
  };

  Slice slice(int64_t index, int64_t rows) const;
  void compute(const Layers& layers, const Slice& slice, const Tensor& chosen);
  void score_chunk(const Layers& layers, const Tensor& chosen, const Targets& targets, const Tensor& totals);
  Tensor differentiate_chunk(const Layers& layers, const Tensor& chosen, const Targets& targets, float scale,
                             bool is_first);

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
  Tensor chosen_;    // [rows, W]
  Tensor d_chosen_;  // [rows, W] fp32
  Tensor logits_;
  Tensor summaries_;
  Tensor whole_;
};

}  // namespace trireme

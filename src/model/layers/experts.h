#pragma once

#include "model/layers/router.h"

namespace trireme {

// The routed experts of one block on one rank, which holds some of them whole.
//
// The ranks of an expert group gather all their tokens, each runs its own experts on those that chose them, and the
// results are summed back. The host never learns how many those are, so an all-to-all would have to send as much.
//
// A rank has room for T x k rows, which is what it gets when the load is even. It takes the gathered tokens in rounds
// that cannot need more, whatever the routing. With one round it keeps their first projection for the backward pass.
class Experts {
 public:
  struct Gradients {
    Tensor in;       // [L, W]
    Tensor weights;  // as the routing's
  };

  Experts(const ExpertsSpec& spec, int64_t chosen, LayerContext& context);

  // As in Sublayer, with `in` and the results [L, W].
  void forward(const LayerPass& pass, const Tensor& in, const Routing& routing);
  Tensor project_out(const LayerPass& pass, const Tensor& in, const Routing& routing);
  Gradients backward(const LayerPass& pass, const Tensor& d_out, const Tensor& in, const Routing& routing);

 private:
  // One stack of matrices, with its adapters.
  struct Projection {
    const Module& module;
    int64_t rank = module[Kind::kAdapterOut].cols;
    Buffer hidden;  // [R, rank]
  };

  // The whole group's tokens, or a round's.
  struct Gathered {
    Tensor in;
    Routing routing;
  };

  struct Round {
    op::SortedRows in;
    op::ExpertGroups groups;
    op::RowWeights weights;
    Tensor rows;  // as in op::SortByExpert
  };

  Tensor gather(const LayerPass& pass, const Buffer& room, const Tensor& own, int64_t rows);
  Gathered gather(const LayerPass& pass, const Tensor& in, const Routing& routing);
  Tensor own_part(const Tensor& all, int64_t rows) const;
  Round sort(const LayerPass& pass, const Gathered& all, int64_t first_token);
  Tensor rows_of(const LayerPass& pass, const Buffer& buffer, const Round& round) const;
  op::Activation activation(const LayerPass& pass, const Round& round) const;

  void project(const LayerPass& pass, const Projection& projection, const Round& round, const Tensor& out,
               const op::SortedRows& in);
  void project_to_hidden(const LayerPass& pass, const Projection& projection, const Round& round,
                         const op::SortedRows& in);
  void project_back(const LayerPass& pass, const Projection& projection, const Round& round, const Tensor& d_in,
                    const op::SortedRows& d_out, const op::SortedRows& in, bool accumulate);

  const ExpertsSpec& spec_;
  Device& device_;
  Collectives& group_;
  const Lora& lora_;
  int64_t chosen_;
  int64_t count_;         // of this rank's experts
  int64_t rows_a_token_;  // the most that one can give them
  int64_t round_tokens_;
  int64_t room_;  // R
  bool keeps_;    // there is one round
  Projection gate_up_;
  Projection down_;
  Gathered gathered_;  // from `forward` to `project_out`
  Round kept_round_;

  Buffer all_in_;  // the group's, if it has several ranks
  Buffer all_choices_;
  Buffer all_weights_;
  Buffer all_out_;  // the results, or the gradients of them and then of the inputs
  Buffer all_d_weights_;
  Buffer starts_;
  Buffer slots_;
  Buffer tokens_;
  Buffer rows_;
  Buffer projected_;  // [R, 2F]
  Buffer activated_;  // [R, F]
  Buffer results_;    // [R, W]
  Buffer d_hidden_;
};

}  // namespace trireme

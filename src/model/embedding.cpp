#include "model/embedding.h"

namespace trireme {

template <class Body>
void Embedding::for_each_input(const Tokens& tokens, const Body& body) const {
  int64_t first_row = 0;
  int64_t first_token = 0;
  for (const IdChannel& channel : architecture_.channels) {
    const Tensor ids = tokens.channel_ids.col_range(first_token, tokens.count());
    body(Slot::kChannels, first_row, channel.size, projections_.own(ids), 0);
    first_row += channel.size;
    first_token += tokens.count();
  }
  if (const int64_t rows = architecture_.learned_positions; rows > 0)
    body(Slot::kPositions, 0, rows, projections_.own(tokens.positions), -architecture_.first_position);
}

bool Embedding::drop(const Tokens& tokens, const Tensor& values) {
  const DropMask mask = projections_.own(tokens.drop_mask(architecture_.dropout.embedding, 0, DropSite::kEmbedding));
  if (!mask || architecture_.post_norm) return false;
  device_.run(op::Dropout{values, values, mask});
  return true;
}

// Each rank looks up the ids in its slice of the vocabulary, and the others' zeros complete the sum.
void Embedding::forward(const Tokens& tokens, const Tensor& stream) {
  OpenLayer words(weights_, table_.layer(ParameterTable::kEmbedding));
  OpenLayer inputs(weights_, table_.layer(ParameterTable::kInputs));
  OpenLayer::prefetch(weights_, table_.layer(ParameterTable::block(0)));
  const Tensor terms = projections_.terms(tokens.count());
  token_rows_.put_in_table(words, first_id_);
  device_.run(op::GatherRows{terms, words.weight(Slot::kTable), tokens.ids, first_id_});
  words.close();
  device_.run(op::Copy{stream, projections_.scatter(terms)});

  for_each_input(tokens, [&](Slot slot, int64_t first, int64_t rows, const Tensor& ids, int64_t first_id) {
    device_.run(op::GatherRows{stream, inputs.weight(slot).row_range(first, rows), ids, first_id, /*accumulate=*/true});
  });
  inputs.close();
  drop(tokens, stream);
}

void Embedding::backward(const Tokens& tokens, StreamGradient& d_stream) {
  if (drop(tokens, d_stream.values)) d_stream.rounded = {};
  OpenLayer inputs(weights_, table_.layer(ParameterTable::kInputs), OpenLayer::Access::kGradients, Writes::kSome);
  for_each_input(tokens, [&](Slot slot, int64_t first, int64_t rows, const Tensor& ids, int64_t first_id) {
    if (const Tensor d_table = inputs.gradient(slot))
      device_.run(op::ScatterAddRows{d_table.row_range(first, rows), d_stream.values, ids, first_id,
                                     /*skipped_index=*/-1, inputs.dither_key()});
  });
  inputs.close();

  OpenLayer words(weights_, table_.layer(ParameterTable::kEmbedding), OpenLayer::Access::kGradients, Writes::kSome);
  if (const Tensor d_table = words.gradient(Slot::kTable)) {
    device_.run(op::ScatterAddRows{d_table, projections_.gather(d_stream), tokens.ids, first_id_,
                                   architecture_.padding_id, words.dither_key()});
  }
  token_rows_.add_lookup_gradient(words, d_stream.values, projections_.own(tokens.ids), architecture_.padding_id);
  words.close();
}

}  // namespace trireme

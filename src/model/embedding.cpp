#include "model/embedding.h"

#include "model/layer_inputs.h"
#include "model/token_rows.h"

namespace trireme {
namespace {

// The sum of each token's rows in the tables of its id, its channels and its position. A tensor-parallel rank holds a
// slice of the vocabulary, and all of the other tables.
class TableEmbedding final : public Embedding {
 public:
  explicit TableEmbedding(const EmbeddingContext& context);

  void forward(const Tokens& tokens, const Tensor& stream, const Tensor& carry) override;
  void backward(const Tokens& tokens, const Tensor& stream, StreamGradient& d_stream, const Tensor& d_carry) override;

 private:
  // Calls body(module, first row, rows, this rank's ids, the id of the first row) for each table but the vocabulary's.
  template <class Body>
  void for_each_input(const Tokens& tokens, const Body& body) const;
  // Returns whether there is dropout here.
  bool drop(const Tokens& tokens, const Tensor& values);

  Device& device_;
  const Architecture& architecture_;
  const ParameterTable& table_;
  Weights& weights_;
  TensorParallel& parallel_;
  const Module& words_;
  const Module& channels_;
  const Module& positions_;
  int64_t first_id_;
  float scale_;
  TokenRows token_rows_;
  std::optional<LayerInputs> layer_inputs_;
};

TableEmbedding::TableEmbedding(const EmbeddingContext& context)
    : device_(context.arena.device()),
      architecture_(context.architecture),
      table_(context.table),
      weights_(context.weights),
      parallel_(context.parallel),
      words_(table_.layer(ParameterTable::kEmbedding)[architecture_.names.embedding]),
      channels_(table_.layer(
          ParameterTable::kInputs)[architecture_.channels.empty() ? "" : architecture_.channels[0].module]),
      positions_(table_.layer(ParameterTable::kInputs)[architecture_.names.positions]),
      first_id_(parallel_.rank() * words_[Kind::kWeight].rows),
      scale_(as_stored_in(context.settings.dtype, architecture_.embedding_scale)),
      token_rows_(device_, words_, architecture_.lora.tokens) {
  if (architecture_.layer_inputs)
    layer_inputs_.emplace(context.arena, architecture_, table_.layer(ParameterTable::kInputs), context.carry,
                          context.settings, parallel_.degree());
}

template <class Body>
void TableEmbedding::for_each_input(const Tokens& tokens, const Body& body) const {
  int64_t first_row = 0;
  int64_t first_token = 0;
  for (const IdChannel& channel : architecture_.channels) {
    const Tensor ids = tokens.channel_ids.col_range(first_token, tokens.count());
    body(channels_, first_row, channel.size, parallel_.own(ids), 0);
    first_row += channel.size;
    first_token += tokens.count();
  }
  if (const int64_t rows = architecture_.learned_positions; rows > 0)
    body(positions_, 0, rows, parallel_.own(tokens.positions), -architecture_.first_position);
}

bool TableEmbedding::drop(const Tokens& tokens, const Tensor& values) {
  const DropMask mask = parallel_.own(tokens.drop_mask(architecture_.embedding_dropout, 0, DropSite::kEmbedding));
  if (!mask) return false;
  device_.run(op::Dropout{values, values, mask});
  return true;
}

// Each rank looks up the ids in its slice of the vocabulary, and the others' zeros complete the sum.
void TableEmbedding::forward(const Tokens& tokens, const Tensor& stream, const Tensor& carry) {
  OpenLayer words(weights_, table_.layer(ParameterTable::kEmbedding));
  OpenLayer inputs(weights_, table_.layer(ParameterTable::kInputs));
  OpenLayer::prefetch(weights_, table_.layer(ParameterTable::block(0)));
  const Tensor terms = parallel_.terms(tokens.count());
  token_rows_.put_in_table(words, first_id_);
  device_.run(op::GatherRows{terms, words.weight(words_), tokens.ids, first_id_});
  words.close();
  const Tensor looked_up = parallel_.scatter(terms);
  device_.run(scale_ == 1 ? Op(op::Copy{stream, looked_up}) : Op(op::Scale{stream, looked_up, scale_}));

  for_each_input(tokens, [&](const Module& module, int64_t first, int64_t rows, const Tensor& ids, int64_t first_id) {
    device_.run(
        op::GatherRows{stream, inputs.weight(module).row_range(first, rows), ids, first_id, /*accumulate=*/true});
  });
  if (layer_inputs_) layer_inputs_->forward(inputs, stream, carry);
  inputs.close();
  drop(tokens, stream);
}

void TableEmbedding::backward(const Tokens& tokens, const Tensor& stream, StreamGradient& d_stream,
                              const Tensor& d_carry) {
  if (drop(tokens, d_stream.values)) d_stream.rounded = {};
  OpenLayer inputs(weights_, table_.layer(ParameterTable::kInputs),
                   layer_inputs_ ? OpenLayer::Access::kBoth : OpenLayer::Access::kGradients, Writes::kSome);
  if (layer_inputs_) {
    layer_inputs_->backward(inputs, stream, d_carry, d_stream.values);
    d_stream.rounded = {};
  }
  for_each_input(tokens, [&](const Module& module, int64_t first, int64_t rows, const Tensor& ids, int64_t first_id) {
    if (const Tensor d_table = inputs.gradient(module))
      device_.run(op::ScatterAddRows{d_table.row_range(first, rows), d_stream.values, ids, first_id,
                                     /*skipped_index=*/-1, inputs.dither_key()});
  });
  inputs.close();

  if (scale_ != 1) {
    device_.run(op::Scale{d_stream.values, d_stream.values, scale_});
    d_stream.rounded = {};
  }
  OpenLayer words(weights_, table_.layer(ParameterTable::kEmbedding), OpenLayer::Access::kGradients, Writes::kSome);
  if (const Tensor d_table = words.gradient(words_)) {
    device_.run(op::ScatterAddRows{d_table, parallel_.gather(d_stream), tokens.ids, first_id_, architecture_.padding_id,
                                   words.dither_key()});
  }
  token_rows_.add_lookup_gradient(words, d_stream.values, parallel_.own(tokens.ids), architecture_.padding_id);
  words.close();
}

}  // namespace

std::unique_ptr<Embedding> make_embedding(const EmbeddingContext& context) {
  const std::optional<EventEmbeddingSpec>& events = context.architecture.event_embedding;
  return events ? events->build(context) : std::make_unique<TableEmbedding>(context);
}

}  // namespace trireme

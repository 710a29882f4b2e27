#include "model/event_embedding.h"

#include "model/embedding.h"
#include "model/layer_builder.h"

namespace trireme {
namespace {

class EventEmbedding final : public Embedding {
 public:
  EventEmbedding(const EventEmbeddingSpec& spec, const EmbeddingContext& context)
      : spec_(spec),
        device_(context.arena.device()),
        table_(context.table),
        weights_(context.weights),
        dropout_(context.architecture.embedding_dropout),
        words_(table_.layer(ParameterTable::kEmbedding)[context.architecture.names.embedding]),
        centred_(context.arena, context.buffers, spec.centring, words_),
        segments_(inputs()[spec.segments]),
        segment_gain_(device_, spec.segment_gain, inputs()),
        scaled_segments_(context.arena.take(Use::kWorkspace, DType::kF32, segments_[Kind::kWeight].rows,
                                            context.architecture.width)) {
    for (const EventEmbeddingSpec::Time& time : spec.times)
      times_.push_back({inputs()[time.module + ".w"], inputs()[time.module + ".b"], inputs()[time.gain.tensor]});
  }

  void forward(const Tokens& tokens, const Tensor& stream, const Tensor& /*carry*/) override {
    OpenLayer words(weights_, table_.layer(ParameterTable::kEmbedding));
    OpenLayer others(weights_, inputs());
    OpenLayer::prefetch(weights_, table_.layer(ParameterTable::block(0)));
    device_.run(op::GatherRows{stream, centred_.forward(words), tokens.ids});
    words.close();
    for (size_t i = 0; i < times_.size(); ++i) device_.run(time2vec(others, tokens, stream, i));
    segment_gain_.forward(others, scaled_segments_, others.weight(segments_));
    device_.run(op::GatherRows{stream, scaled_segments_, channel(tokens, times_.size()), 0, /*accumulate=*/true});
    others.close();
    drop(tokens, stream);
  }

  void backward(const Tokens& tokens, const Tensor& /*stream*/, StreamGradient& d_stream,
                const Tensor& /*d_carry*/) override {
    const Tensor& d_values = d_stream.values;
    drop(tokens, d_values);
    OpenLayer others(weights_, inputs(), OpenLayer::Access::kBoth, Writes::kSome);
    for (size_t i = 0; i < times_.size(); ++i) {
      device_.run(op::Time2VecBackward{others.gradient(times_[i].weight), others.gradient(times_[i].bias),
                                       others.gradient(times_[i].gain), time2vec(others, tokens, d_values, i)});
    }
    scatter(scaled_segments_, d_values, channel(tokens, times_.size()));
    segment_gain_.backward(others, scaled_segments_, scaled_segments_, others.weight(segments_));
    if (const Tensor all = others.gradient(segments_)) {
      const Tensor d_rows = all.row_range(1, all.rows - 1);
      device_.run(op::Add{d_rows, d_rows, scaled_segments_.row_range(1, d_rows.rows)});
    }
    others.close();

    // Through the mean, every row has a gradient.
    OpenLayer words(weights_, table_.layer(ParameterTable::kEmbedding), OpenLayer::Access::kGradients);
    if (words.gradient(words_)) {
      scatter(centred_.room(), d_values, tokens.ids);
      centred_.backward(words);
    }
    words.close();
  }

 private:
  struct TimeModules {
    const Module& weight;
    const Module& bias;
    const Module& gain;
  };

  const Layer& inputs() const { return table_.layer(ParameterTable::kInputs); }

  static Tensor channel(const Tokens& tokens, size_t index) {
    return tokens.channel_ids.col_range(static_cast<int64_t>(index) * tokens.count(), tokens.count());
  }

  op::Time2Vec time2vec(const OpenLayer& layer, const Tokens& tokens, const Tensor& out, size_t index) const {
    const TimeModules& time = times_[index];
    return {out,
            channel(tokens, index),
            tokens.positions,
            layer.weight(time.weight),
            layer.weight(time.bias),
            layer.weight(time.gain),
            spec_.times[index].cosine,
            spec_.first_timed_position};
  }

  void scatter(const Tensor& d_table, const Tensor& d_rows, const Tensor& ids) const {
    device_.run(op::Zero{d_table});
    device_.run(op::ScatterAddRows{d_table, d_rows, ids});
  }

  void drop(const Tokens& tokens, const Tensor& values) const {
    if (const DropMask mask = tokens.drop_mask(dropout_, 0, DropSite::kEmbedding))
      device_.run(op::Dropout{values, values, mask});
  }

  const EventEmbeddingSpec& spec_;
  Device& device_;
  const ParameterTable& table_;
  Weights& weights_;
  float dropout_;
  const Module& words_;
  CentredTable centred_;
  std::vector<TimeModules> times_;
  const Module& segments_;
  Gain segment_gain_;
  Tensor scaled_segments_;  // and then their gradient
};

}  // namespace

void EventEmbeddingSpec::declare(LayerBuilder& builder) const {
  const Architecture& a = builder.architecture();
  for (const Time& time : times) {
    for (const char* name : {".w", ".b"})
      builder.add_row({{time.module + name, a.width - 1}, {time.module + name + "0", 1}}, Site::kChannels);
    builder.add_gain(time.gain);
  }
  builder.add_matrix({{segments, a.channels.back().size}}, Site::kChannels);
  builder.add_gain(segment_gain);
  builder.keep_in_fp32();
}

std::unique_ptr<Embedding> EventEmbeddingSpec::build(const EmbeddingContext& context) const {
  return std::make_unique<EventEmbedding>(*this, context);
}

}  // namespace trireme

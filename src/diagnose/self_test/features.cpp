#include "diagnose/self_test/features.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "device/op_name.h"
#include "device/table/op_outcome.h"
#include "plan/footprint.h"

namespace trireme {
namespace {

template <class... Ops>
bool is_any_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

void add_attention_features(const op::Attention& op, Features& features) {
  features.insert(op.causal ? "causal attention" : "bidirectional attention");
  if (op.window > 0) features.insert(op.causal ? "sliding window" : "two-way window");
  if (op.block > 1) features.insert("window of blocks");
  if (op.soft_cap > 0) features.insert("capped scores");
  if (op.slopes) features.insert("ALiBi");
  if (op.dropout) features.insert("attention dropout");
  if (op.past() > 0) features.insert("KV cache");
  // Each power of two has kernels of its own. The smallest carry the cases of all the features above, so always count.
  if (op.head_size > 32)
    features.insert(fmt::format("heads of up to {}", std::bit_ceil(static_cast<uint64_t>(op.head_size))));
}

// A backward op adds nothing to its forward op.
void add_features(const Op& op, Features& features) {
  if (const auto* attention = std::get_if<op::Attention>(&op)) add_attention_features(*attention, features);
  if (std::holds_alternative<op::CachedAttention>(op)) features.insert("KV cache");
  if (const auto* matmul = std::get_if<op::Matmul>(&op); matmul != nullptr && matmul->scale != 1)
    features.insert("scaled matmul");
  if (const auto* loss = std::get_if<op::ClassLoss>(&op); loss != nullptr && loss->class_weights)
    features.insert("weighted classes");
  if (const auto* scale = std::get_if<op::Scale>(&op); scale != nullptr && scale->by) features.insert("gain");
  if (const auto* scatter = std::get_if<op::ScatterAddRows>(&op); scatter != nullptr && scatter->is_dithered())
    features.insert("dithered scatter");
  if (const auto* norm = std::get_if<op::Norm>(&op)) {
    features.insert(norm->centred ? "LayerNorm" : "RMSNorm");
    if (norm->rounded) features.insert("post-norm");
    if (norm->weight_offset != 0) features.insert("norm with an offset");
  }
  if (const auto* rope = std::get_if<op::Rope>(&op); rope != nullptr && rope->head_size > rope->table.cols)
    features.insert("partial rope");
  if (const auto* activation = std::get_if<op::Activation>(&op))
    features.insert(
        fmt::format("activation {}{}", static_cast<int>(activation->function), activation->gated() ? ", gated" : ""));
  if (const auto* weighted = std::get_if<op::WeightedActivation>(&op))
    features.insert(fmt::format("weighted activation {}", static_cast<int>(weighted->activation.function)));
  if (is_any_of<op::Rope, op::Dropout, op::Scale, op::AdamW, op::Lion, op::AddSinks, op::CausalConv, op::DeltaGates,
                op::DeltaRule, op::Route, op::BalanceLoss, op::ExpertMatmul, op::ExpertBiasGradient, op::PairLoss,
                op::ClassLoss, op::CachedAttention, op::DrawTokens, op::Time2Vec, op::Performer, op::Dequantize>(op))
    features.emplace(name_of(op));
}

// Traces an update of the whole model on one short sample.
void for_each_op(StepSettings settings, const std::function<void(const Op&)>& visit) {
  settings.layout = {};
  settings.batch = {.samples = 1, .longest_sample = 4};
  settings.microbatch_tokens = 4;
  const Architecture& a = settings.architecture;
  const std::vector<int32_t> ids(4);
  const std::vector<int32_t> channels(4 * a.channels.size());
  SampleSet samples;
  add_stand_in(samples, {ids, ids, channels, a.head.fills_masks ? Prediction::kInPlace : Prediction::kNext}, a,
               settings.objective);

  TracedRank traced(settings, 0);
  traced.device.on_launch = visit;
  traced.step.update(std::vector{samples[0]}, 0, 0);
  if (settings.decoding.texts == 0) return;
  const Decoder::Request request{
      std::span(ids).first(std::min<int64_t>(2, settings.decoding.prompt_tokens)), 1, {0, ""}};
  traced.step.decoder().generate({&request, 1}, {}, [](size_t /*request*/, int32_t id) { return id; });
}

}  // namespace

Features features_of(const OpCase& op_case) {
  Features features;
  for (const Op& op : ops_of(op_case, DType::kBF16)) add_features(op, features);
  return features;
}

Features features_of(const StepSettings& settings) {
  Features features;
  for_each_op(settings, [&](const Op& op) { add_features(op, features); });
  return features;
}

int64_t largest_head(const StepSettings& settings) {
  int64_t size = 0;
  for_each_op(settings, [&](const Op& op) {
    if (const auto* attention = std::get_if<op::Attention>(&op)) size = std::max(size, attention->head_size);
  });
  return size;
}

}  // namespace trireme

#include "diagnose/self_test/features.h"

#include <fmt/format.h>

#include <bit>
#include <vector>

#include "device/op_name.h"
#include "device/table/op_outcome.h"
#include "plan/footprint.h"

namespace trireme {
namespace {

void add_attention_features(const op::Attention& op, Features& features) {
  features.insert(op.causal ? "causal attention" : "bidirectional attention");
  if (op.window > 0) features.insert("sliding window");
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
  if (const auto* matmul = std::get_if<op::Matmul>(&op); matmul != nullptr && matmul->scale != 1)
    features.insert("scaled matmul");
  if (const auto* scatter = std::get_if<op::ScatterAddRows>(&op); scatter != nullptr && scatter->is_dithered())
    features.insert("dithered scatter");
  if (const auto* norm = std::get_if<op::Norm>(&op)) {
    features.insert(norm->centred ? "LayerNorm" : "RMSNorm");
    if (norm->rounded) features.insert("post-norm");
  }
  if (const auto* activation = std::get_if<op::Activation>(&op))
    features.insert(
        fmt::format("activation {}{}", static_cast<int>(activation->function), activation->gated() ? ", gated" : ""));
  if (std::holds_alternative<op::Rope>(op) || std::holds_alternative<op::Dropout>(op) ||
      std::holds_alternative<op::AdamW>(op) || std::holds_alternative<op::Lion>(op))
    features.emplace(name_of(op));
}

}  // namespace

Features features_of(const OpCase& op_case) {
  Features features;
  for (const Op& op : ops_of(op_case, DType::kBF16)) add_features(op, features);
  return features;
}

Features features_of(StepSettings settings) {
  settings.layout = {};
  settings.batch = {.samples = 1, .longest_sample = 2};
  settings.microbatch_tokens = 2;
  const Architecture& a = settings.architecture;
  const std::vector<int32_t> ids(2);
  const std::vector<int32_t> channels(2 * a.channels.size());
  SampleSet samples;
  samples.add({ids, ids, channels, a.masked_lm ? Prediction::kInPlace : Prediction::kNext});

  Features features;
  TracedRank traced(settings, 0);
  traced.device.on_launch = [&](const Op& op) { add_features(op, features); };
  traced.step.update(std::vector{samples[0]}, 0, 0);
  return features;
}

}  // namespace trireme

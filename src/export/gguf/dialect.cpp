#include "export/gguf/dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/log.h"

namespace trireme::gguf {
namespace {

using enum Dialect::Trait;
using Scaling = Rope::Origin::Scaling;
constexpr op::Function kSilu = op::Function::kSilu;
constexpr op::Function kGelu = op::Function::kGeluTanh;
constexpr unsigned kBiases = kOutputBias | kMlpBias;

struct Choice {
  std::array<std::string_view, 4> families;
  Dialect dialect;
};

// A multimodal model's text model is written alone.
constexpr auto kChoices = std::to_array<Choice>({
    {{"llama", "mistral", "mixtral"}, {"llama", kSilu, kPairsNeighbours | kBiases | kRopeFactors | kLongRope}},
    {{"ministral3", "mistral3"}, {"mistral3", kSilu, kPairsNeighbours | kBiases | kRopeFactors | kLongRope}},
    {{"smollm3"}, {"smollm3", kSilu, kPairsNeighbours}},
    {{"qwen2"}, {"qwen2", kSilu, kHeadsFillWidth}},
    {{"qwen3", "qwen3_vl"}, {"qwen3", kSilu, 0}},
    {{"qwen3_moe"}, {"qwen3moe", kSilu, 0}},
    {{"qwen3_5_text", "qwen3_5"}, {"qwen35", kSilu, kPostAttentionName}},
    {{"qwen3_5_moe_text", "qwen3_5_moe"}, {"qwen35moe", kSilu, kPostAttentionName}},
    {{"phi3"}, {"phi3", kSilu, kFusesQkv | kLongRope | kHeadsFillWidth}},
    {{"gemma2"}, {"gemma2", kGelu, kWindows}},
    {{"gemma3_text", "gemma3"}, {"gemma3", kGelu, kWindows}},
    {{"gemma4_text", "gemma4", "gemma4_unified_text", "gemma4_unified"}, {"gemma4", kGelu, kWindows | kRopeFactors}},
    {{"gpt_oss"}, {"gpt-oss", op::Function::kClampedSwish, kWindows | kOutputBias | kPostAttentionName}},
    {{"gpt2"}, {"gpt2", kGelu, kFusesQkv | kBiases}},
    {{"mpt"}, {"mpt", kGelu, kFusesQkv | kBiases}},
});

// llama.cpp has only the tanh form of GELU, which is within 5e-4 of the other.
bool activates_alike(op::Function own, const Dialect& dialect) {
  return own == dialect.activation || (own == op::Function::kGelu && dialect.activation == kGelu);
}

// Each of these gives what the model has and the dialect lacks, or nothing.

std::string_view lacking_for_rope(const Dialect& d, const Architecture& a) {
  const Rope& rope = full_attention(a).rope;
  if (d.name == "mpt" && rope) return "rotary positions";
  if (!rope.long_frequencies.empty()) return d.has(kLongRope) ? "" : "LongRoPE";
  const bool is_nearly_named = d.name == "gpt-oss" && rope.origin.scaling == Scaling::kYarn;
  if (!has_named_scaling(d, rope) && !d.has(kRopeFactors) && !is_nearly_named) return "this scaling of rope";
  if (is_nearly_named && !rope.origin.has_usual_ramp)
    log::info(
        "llama.cpp rounds the ends of YaRN's ramp, as for every GGUF of gpt-oss, which moves the logits a little");

  const AttentionSpec* sliding = sliding_attention(a);
  const bool has_two_ropes = sliding != nullptr && (d.name == "gemma3" || d.name == "gemma4");
  if (has_two_ropes &&
      (sliding->rope.origin.scaling != Scaling::kNone || rope.amplitude != 1 || rope.origin.scaling == Scaling::kYarn))
    return "this scaling of rope beside sliding windows";
  const std::vector<const AttentionSpec*> layers = a.all<AttentionSpec>();
  for (size_t block = 0; d.name == "smollm3" && block < layers.size(); ++block) {
    if (static_cast<bool>(layers[block]->rope) != (block % 4 < 3)) return "other blocks without rope than every fourth";
  }
  return "";
}

std::string_view lacking_for_attention(const Dialect& d, const Architecture& a) {
  const std::vector<const AttentionSpec*> layers = a.all<AttentionSpec>();
  const auto own_kv =
      std::ranges::count_if(layers, [](const AttentionSpec* layer) { return !layer->modules.key.empty(); });
  for (const AttentionSpec* layer : layers) {
    if (layer->out_bias && !d.has(kOutputBias)) return "biases in attention";
    if (!layer->out_bias && d.name == "gpt-oss") return "attention without biases";
    if (d.has(kHeadsFillWidth) && layer->heads * layer->head_size != a.width)
      return "heads that do not add up to its width";
    if (layer->qkv_limit > 0 && layer->scale > 0) return "a clamp beside a scale of its own";
    if (d.name == "gemma2" && layer->soft_cap == 0) return "scores without a cap";
    if (layer->head_size != (layer->window > 0 ? *sliding_attention(a) : full_attention(a)).head_size)
      return "heads of several sizes in one kind of block";
    // It borrows from the last two blocks that have keys, of which it takes the first to slide.
    const int64_t lender = own_kv - (layer->window > 0 ? 2 : 1);
    if (layer->modules.key.empty() && (lender < 0 || layers[lender]->window != layer->window))
      return "keys shared between these blocks";
  }
  if (d.has(kWindows) && d.name != "gemma4" && period_of(sliding_blocks(a)) == 0) return "this order of sliding blocks";
  for (const GatedDeltaSpec* delta : a.all<GatedDeltaSpec>()) {
    if (delta->key_size != delta->value_size) return "linear attention whose keys and values differ in size";
  }
  return period_of(recurrent_blocks(a)) == 0 ? "this order of linear and full attention" : "";
}

std::string_view lacking_for_mlps(const Dialect& d, const Architecture& a) {
  for (const MlpSpec* mlp : a.all<MlpSpec>()) {
    if (a.experts() > 0) return "dense blocks among those with experts";
    if (!activates_alike(mlp->activation, d)) return "this activation";
    if (mlp->bias && !d.has(kMlpBias)) return "biases in its MLPs";
    if (mlp->is_gated() && d.name == "mpt") return "gated MLPs";
  }
  for (const MoeSpec* moe : a.all<MoeSpec>()) {
    if (!activates_alike(moe->experts.activation, d) || (moe->experts.limit != 0 && moe->experts.limit != 7))
      return "this activation";
    if (!moe->router.renormalise) return "routing weights that do not add up to 1";
  }
  return "";
}

std::string_view lacking_for_ends(const Dialect& d, const Architecture& a) {
  if (d.name == "gemma2" && (!a.head.tied || a.head.soft_cap == 0)) return "an untied head, or one without a cap";
  if (d.name == "gpt-oss" && a.head.tied) return "a tied head";
  return d.name == "mpt" && !a.final_norm.centred ? "RMSNorm" : "";
}

}  // namespace

const Dialect& dialect_for(const Architecture& architecture, const std::string& place) {
  const auto refuse = [&](const std::string& problem) {
    return InputError(place, problem, "export it as a folder, for Transformers or vLLM");
  };
  const auto* choice = std::ranges::find_if(
      kChoices, [&](const Choice& each) { return std::ranges::count(each.families, architecture.family) > 0; });
  if (choice == kChoices.end() || architecture.classifier || architecture.all<AttentionSpec>().empty()) {
    throw refuse(fmt::format("GGUF is written for language models that generate, and this is {} of type {}",
                             architecture.classifier ? "a classifier" : "a model", architecture.family));
  }
  for (const auto check : {lacking_for_attention, lacking_for_mlps, lacking_for_ends, lacking_for_rope}) {
    if (const std::string_view lacking = check(choice->dialect, architecture); !lacking.empty())
      throw refuse(
          fmt::format("the model has {}, which llama.cpp's {} does not compute", lacking, choice->dialect.name));
  }
  return choice->dialect;
}

double score_scale(const Dialect& dialect, const Architecture& architecture, const AttentionSpec& attention) {
  if (dialect.name == "gemma4") return 1;
  // It knows the 27B Gemmas by their depth.
  const bool is_27b = architecture.depth() == (dialect.name == "gemma2" ? 46 : (dialect.name == "gemma3" ? 62 : 0));
  const int64_t size = is_27b ? architecture.width / attention.heads : attention.head_size;
  return 1 / std::sqrt(static_cast<double>(size));
}

int64_t period_of(const std::vector<bool>& marked) {
  const int64_t period = std::find(marked.begin(), marked.end(), false) - marked.begin() + 1;
  for (int64_t block = 0; block < std::ssize(marked); ++block) {
    if (marked[block] != ((block + 1) % period != 0)) return 0;
  }
  return period;
}

std::vector<bool> sliding_blocks(const Architecture& architecture) {
  std::vector<bool> slides;
  for (const AttentionSpec* layer : architecture.all<AttentionSpec>()) slides.push_back(layer->window > 0);
  return slides;
}

std::vector<bool> recurrent_blocks(const Architecture& architecture) {
  std::vector<bool> is_recurrent;
  for (const BlockSpec& block : architecture.blocks)
    is_recurrent.push_back(std::holds_alternative<GatedDeltaSpec>(block.sublayers[0].body));
  return is_recurrent;
}

const AttentionSpec& full_attention(const Architecture& architecture) {
  const std::vector<const AttentionSpec*> layers = architecture.all<AttentionSpec>();
  const auto full = std::ranges::find(layers, 0, &AttentionSpec::window);
  return **(full != layers.end() ? full : layers.begin());
}

const AttentionSpec* sliding_attention(const Architecture& architecture) {
  const std::vector<const AttentionSpec*> layers = architecture.all<AttentionSpec>();
  const auto sliding = std::ranges::find_if(layers, [](const AttentionSpec* layer) { return layer->window > 0; });
  return sliding != layers.end() ? *sliding : nullptr;
}

bool has_named_scaling(const Dialect& dialect, const Rope& rope) {
  return dialect.name != "gemma4" && rope.origin.scaling != Scaling::kOther && rope.origin.has_usual_ramp;
}

}  // namespace trireme::gguf

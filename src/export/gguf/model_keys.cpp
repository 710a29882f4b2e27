#include "export/gguf/model_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"

namespace trireme::gguf {
namespace {

class ModelKeys {
 public:
  ModelKeys(const Dialect& dialect, const Architecture& architecture, Keys& keys)
      : dialect_(dialect), a_(architecture), full_(full_attention(a_)), sliding_(sliding_attention(a_)), keys_(keys) {}

  void add_sizes() {
    // Within its window, a model computes the same without it.
    const bool is_cut = sliding_ != nullptr && !dialect_.has(Dialect::kWindows) && sliding_->window < a_.max_positions;
    if (is_cut)
      log::info("llama.cpp's {} has no sliding window, so the context is the window's {} tokens", dialect_.name,
                format_count(sliding_->window));
    count("context_length", is_cut && a_.learned_positions == 0 ? sliding_->window : a_.max_positions);
    count("block_count", a_.depth());
    count("embedding_length", a_.width);
    count("vocab_size", a_.vocabulary);
    std::vector<int32_t> widths;
    for (const BlockSpec& block : a_.blocks) {
      const MoeSpec* moe = std::get_if<MoeSpec>(&block.sublayers[1].body);
      widths.push_back(static_cast<int32_t>(moe == nullptr ? std::get<MlpSpec>(block.sublayers[1].body).width
                                                           : (moe->dense ? moe->dense->width : moe->experts.width)));
    }
    by_block("feed_forward_length", widths);
    number(a_.final_norm.centred ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
           a_.final_norm.epsilon);
    if (a_.head.soft_cap > 0 || dialect_.name == "gemma4") number("final_logit_softcapping", a_.head.soft_cap);
  }

  void add_attention() {
    count("attention.head_count", full_.heads);
    std::vector<int32_t> kv_heads;
    for (const AttentionSpec* layer : a_.all<AttentionSpec>())
      kv_heads.push_back(static_cast<int32_t>(layer->kv_heads));
    by_block("attention.head_count_kv", kv_heads);
    count("attention.key_length", full_.head_size);
    count("attention.value_length", full_.head_size);
    if (full_.soft_cap > 0) number("attn_logit_softcapping", full_.soft_cap);
    if (full_.qkv_limit > 0) number("attention.clamp_kqv", full_.qkv_limit);
    if (dialect_.name == "mpt") number("attention.max_alibi_bias", largest_alibi_bias());
    if (full_.rope.query_growth != 0) number("attention.temperature_scale", full_.rope.query_growth);
    if (!dialect_.has(Dialect::kWindows)) return;

    const AttentionSpec& local = sliding_ != nullptr ? *sliding_ : full_;
    count("attention.sliding_window", sliding_ != nullptr ? local.window : a_.max_positions);
    number("rope.freq_base_swa", local.rope.origin.theta);
    if (dialect_.name != "gemma4") return count("attention.sliding_window_pattern", period_of(sliding_blocks(a_)));
    keys_.add_flags(key("attention.sliding_window_pattern"), sliding_blocks(a_));
    for (const char* name : {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
      count(name, local.head_size);
    count("attention.shared_kv_layers",
          std::ranges::count(a_.all<AttentionSpec>(), AttentionSpec::Sharing::kBorrows, &AttentionSpec::sharing));
    count("embedding_length_per_layer_input", a_.layer_inputs ? a_.layer_inputs->size : 0);
  }

  void add_rope() {
    using enum Rope::Origin::Scaling;
    const Rope& rope = full_.rope;
    if (!rope) return;
    count("rope.dimension_count", rope.features());
    number("rope.freq_base", rope.origin.theta);
    const bool is_named = has_named_scaling(dialect_, rope) || !dialect_.has(Dialect::kRopeFactors);
    const bool is_yarn = is_named && rope.origin.scaling == kYarn;
    if (!rope.long_frequencies.empty()) {
      keys_.add(key("rope.scaling.type"), "longrope");
    } else if (is_yarn || (is_named && rope.origin.scaling == kLinear)) {
      keys_.add(key("rope.scaling.type"), is_yarn ? "yarn" : "linear");
      number("rope.scaling.factor", rope.origin.factor);
    }
    if (const int64_t original = is_yarn ? rope.origin.original_positions : rope.original_positions; original > 0)
      count("rope.scaling.original_context_length", original);
    // With YaRN, llama.cpp sharpens attention by the usual amount itself.
    const double rest = rope.amplitude / (is_yarn ? 1 + 0.1 * std::log(std::max(1.0, rope.origin.factor)) : 1);
    if (std::abs(rest - 1) > 1e-7) number("rope.scaling.attn_factor", rest);
  }

  void add_experts() {
    if (a_.experts() == 0) return;
    const MoeSpec& moe = *a_.all<MoeSpec>().front();
    count("expert_count", moe.experts.count);
    count("expert_used_count", moe.router.chosen);
    count("expert_feed_forward_length", moe.experts.width);
    if (!moe.dense_gate.empty()) count("expert_shared_feed_forward_length", moe.dense->width);
  }

  void add_linear_attention() {
    if (!dialect_.name.starts_with("qwen35")) return;
    const GatedDeltaSpec delta = a_.is_recurrent() ? *a_.all<GatedDeltaSpec>().front() : GatedDeltaSpec{};
    count("ssm.conv_kernel", delta.taps);
    count("ssm.state_size", delta.key_size);
    count("ssm.group_count", delta.key_heads);
    count("ssm.time_step_rank", delta.value_heads);
    count("ssm.inner_size", delta.value_heads * delta.value_size);
    count("full_attention_interval", period_of(recurrent_blocks(a_)));
    // The pairs take turns among three axes, on all of which a text has the same position.
    const auto pairs = static_cast<int32_t>(full_.rope.frequencies.size());
    keys_.add_list(key("rope.dimension_sections"),
                   std::vector<int32_t>{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
  }

 private:
  std::string key(std::string_view name) const { return fmt::format("{}.{}", dialect_.name, name); }
  void count(std::string_view name, int64_t value) { keys_.add_count(key(name), value); }
  void number(std::string_view name, double value) { keys_.add_number(key(name), value); }

  void by_block(std::string_view name, const std::vector<int32_t>& values) {
    if (std::ranges::count(values, values[0]) == std::ssize(values)) return count(name, values[0]);
    keys_.add_list(key(name), values);
  }

  // The first head's slope is 2 to the minus this, over the heads' largest power of two.
  double largest_alibi_bias() const {
    if (full_.alibi_slopes.empty()) return 0;
    return -std::log2(full_.alibi_slopes[0]) * static_cast<double>(std::bit_floor(full_.alibi_slopes.size()));
  }

  const Dialect& dialect_;
  const Architecture& a_;
  const AttentionSpec& full_;
  const AttentionSpec* sliding_;
  Keys& keys_;
};

}  // namespace

void add_model_keys(const Dialect& dialect, const Architecture& architecture, Keys& keys) {
  ModelKeys model(dialect, architecture, keys);
  model.add_sizes();
  model.add_attention();
  model.add_rope();
  model.add_experts();
  model.add_linear_attention();
}

void add_tokenizer_keys(const GgufVocabulary& vocabulary, const std::optional<ChatSource>& chat,
                        std::span<const int32_t> ends, Keys& keys) {
  keys.add("tokenizer.ggml.model", vocabulary.model);
  keys.add("tokenizer.ggml.pre", vocabulary.pre);
  keys.add_list("tokenizer.ggml.tokens", vocabulary.tokens);
  keys.add_list("tokenizer.ggml.token_type", vocabulary.types);
  if (!vocabulary.scores.empty()) keys.add_list("tokenizer.ggml.scores", vocabulary.scores);
  if (vocabulary.scores.empty()) keys.add_list("tokenizer.ggml.merges", vocabulary.merges);
  keys.add_flag("tokenizer.ggml.add_bos_token", vocabulary.adds_bos);
  keys.add_flag("tokenizer.ggml.add_eos_token", vocabulary.adds_eos);
  keys.add_flag("tokenizer.ggml.add_space_prefix", vocabulary.adds_space_prefix);

  // The tokenizer's own comes first, since a template may write it.
  std::vector<int32_t> stops;
  if (vocabulary.eos) stops.push_back(*vocabulary.eos);
  for (const int32_t id : ends) {
    if (std::ranges::count(stops, id) == 0 && id < std::ssize(vocabulary.tokens)) stops.push_back(id);
  }
  if (stops.empty()) {
    throw InputError("",
                     "neither the tokenizer nor the config names an EOS, and llama.cpp would stop at some other token",
                     "set eos_token_id in config.json");
  }
  if (stops.size() > 3) log::warning("a GGUF file names three end tokens, and the model has {}", stops.size());
  const auto add_id = [&](std::string_view role, std::optional<int32_t> id) {
    if (id && *id < std::ssize(vocabulary.tokens)) keys.add_count(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  for (size_t i = 0; i < std::min<size_t>(3, stops.size()); ++i) add_id(std::array{"eos", "eot", "eom"}[i], stops[i]);
  add_id("bos", vocabulary.bos.value_or(stops[0]));
  add_id("unknown", vocabulary.unknown);
  add_id("padding", vocabulary.pad);

  if (chat) keys.add("tokenizer.chat_template", chat->usual.text);
  if (!chat || !chat->for_tools) return;
  keys.add("tokenizer.chat_template.tool_use", chat->for_tools->text);
  keys.add_list("tokenizer.chat_templates", std::vector<std::string>{"tool_use"});
}

}  // namespace trireme::gguf

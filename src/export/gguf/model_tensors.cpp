#include "export/gguf/model_tensors.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

namespace trireme::gguf {
namespace {

using Pieces = std::vector<Piece>;

Pieces operator+(Pieces a, const Pieces& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Pieces mapped(Pieces pieces, double scale, float offset = 0) {
  if (std::abs(scale - 1) < 1e-6 && offset == 0) return pieces;
  for (Piece& piece : pieces) piece.map = [=](float value) { return static_cast<float>((value + offset) * scale); };
  return pieces;
}

// The `index`-th of `count` equal runs of the rows.
Piece share(Piece whole, int64_t index, int64_t count) {
  whole.rows /= count;
  whole.first_row += index * whole.rows;
  return whole;
}

// llama.cpp has the first value head of each key head, then the second of each, and so on.
int64_t value_head_at(const GatedDeltaSpec& delta, int64_t place) {
  return place % delta.key_heads * (delta.value_heads / delta.key_heads) + place / delta.key_heads;
}

Pieces by_value_heads(const GatedDeltaSpec& delta, const Pieces& whole) {
  Pieces heads;
  for (int64_t i = 0; i < delta.value_heads; ++i)
    heads.push_back(share(whole[0], value_head_at(delta, i), delta.value_heads));
  return heads;
}

class TensorList {
 public:
  TensorList(const Dialect& dialect, const Architecture& architecture, const ParameterTable& table)
      : dialect_(dialect), a_(architecture) {
    for (const Parameter* parameter : table.parameters()) by_name_[parameter->name] = parameter;
    add_rope_factors(full_attention(a_).rope);
    add_module("token_embd", a_.names.embedding);
    if (a_.learned_positions > 0) add("position_embd.weight", find(a_.names.positions + ".weight")).stays_fp32 = true;
    if (a_.layer_inputs) add_layer_inputs();
    for (int64_t block = 0; block < a_.depth(); ++block) {
      prefix_ = fmt::format("blk.{}.", block);
      add_block(a_.blocks[block]);
    }
    prefix_.clear();
    add_norm("output_norm", a_.final_norm, a_.head.scale);
    if (!a_.head.tied) add_module("output", a_.names.head);
  }

  std::vector<ModelTensor> tensors;

 private:
  // Nothing if the model lacks it. `label` picks a part if the tensor is fused.
  Pieces find(const std::string& name, std::string_view label = "") const {
    auto found = by_name_.find(fmt::format("{}#{}", name, label));
    if (found == by_name_.end()) found = by_name_.find(name);
    return found == by_name_.end() ? Pieces() : Pieces{{found->second, 0, found->second->rows}};
  }

  // With `experts`, that is its first dimension.
  ModelTensor& add(const std::string& name, Pieces pieces, int64_t experts = 0) {
    const Parameter& first = *pieces[0].parameter;
    int64_t rows = 0;
    for (const Piece& piece : pieces) rows += piece.rows;
    std::vector<int64_t> shape = experts > 0 ? std::vector{experts, rows / experts} : std::vector{rows};
    if (first.role == Role::kMatrix) shape.push_back(first.cols);
    return tensors.emplace_back(ModelTensor{prefix_ + name, shape, std::move(pieces), first.role != Role::kMatrix});
  }

  // `pieces_of` takes ".weight" or ".bias".
  void add_both(const std::string& name, const std::function<Pieces(const char*)>& pieces_of) {
    for (const char* ending : {".weight", ".bias"}) {
      if (Pieces pieces = pieces_of(ending); !pieces.empty()) add(name + ending, std::move(pieces));
    }
  }

  void add_module(const std::string& name, const std::string& module) {
    add_both(name, [&](const char* ending) { return find(module + ending); });
  }

  void add_norm(const std::string& name, const std::optional<NormSpec>& norm, double scale = 1) {
    if (!norm) return;
    add(name + ".weight", mapped(find(norm->module + ".weight"), scale, norm->weight_offset));
    if (norm->bias) add(name + ".bias", mapped(find(norm->module + ".bias"), scale));
  }

  void add_rope_factors(const Rope& rope) {
    const auto add_factors = [&](const char* name, const std::vector<double>& frequencies) {
      const std::vector<double> plain = plain_frequencies(rope.origin.theta, rope.features());
      ModelTensor& tensor =
          tensors.emplace_back(ModelTensor{.name = name, .shape = {std::ssize(plain)}, .stays_fp32 = true});
      for (size_t i = 0; i < plain.size(); ++i)
        tensor.values.push_back(frequencies[i] > 0 ? static_cast<float>(plain[i] / frequencies[i]) : 1e30F);
    };
    if (!rope.long_frequencies.empty()) {
      add_factors("rope_factors_long.weight", rope.long_frequencies);
      add_factors("rope_factors_short.weight", rope.frequencies);
    } else if (dialect_.has(Dialect::kRopeFactors) && !has_named_scaling(dialect_, rope)) {
      add_factors("rope_freqs.weight", rope.frequencies);
    }
  }

  void add_layer_inputs() {
    Pieces slices;
    for (const LayerInputSpec* input : a_.all<LayerInputSpec>())
      slices = slices + find(input->table + ".weight", std::to_string(input->block));
    ModelTensor& table = add("per_layer_token_embd.weight", slices);
    table.shape = {a_.vocabulary, a_.depth() * a_.layer_inputs->size};
    table.is_side_by_side = true;
    add_module("per_layer_model_proj", a_.layer_inputs->projection);
    add_norm("per_layer_proj_norm", a_.layer_inputs->norm);
  }

  void add_block(const BlockSpec& block) {
    const SublayerSpec& mixer = block.sublayers[0];
    const SublayerSpec& mlp = block.sublayers[1];
    add_norm("attn_norm", mixer.before);
    if (const auto* attention = std::get_if<AttentionSpec>(&mixer.body)) add_attention(*attention);
    if (const auto* delta = std::get_if<GatedDeltaSpec>(&mixer.body)) add_gated_delta(*delta);
    add_norm("post_attention_norm", mixer.after);
    add_norm(dialect_.has(Dialect::kPostAttentionName) ? "post_attention_norm" : "ffn_norm", mlp.before);
    if (const auto* dense = std::get_if<MlpSpec>(&mlp.body)) add_mlp(*dense, "");
    if (const auto* moe = std::get_if<MoeSpec>(&mlp.body)) add_moe(*moe);
    add_norm("post_ffw_norm", mlp.after);
    if (const auto* input = std::get_if<LayerInputSpec>(&block.sublayers.back().body)) {
      add_module("inp_gate", input->gate);
      add_module("proj", input->out);
      add_norm("post_norm", block.sublayers.back().after);
    }
    if (!block.output_scale.empty()) add("layer_output_scale.weight", find(block.output_scale));
  }

  void add_attention(const AttentionSpec& spec) {
    const double own_scale = spec.scale > 0 ? spec.scale : 1 / std::sqrt(static_cast<double>(spec.head_size));
    const double query_scale = own_scale / score_scale(dialect_, a_, spec);
    const auto rotated = [&](const Pieces& whole, const Pieces& gates, int64_t heads) {
      if (whole.empty() || (!dialect_.has(Dialect::kPairsNeighbours) && gates.empty())) return whole;
      Pieces by_head;
      for (int64_t head = 0; head < heads; ++head) {
        by_head.emplace_back(share(whole[0], head, heads)).pairs_halves = gates.empty();
        if (!gates.empty()) by_head.push_back(share(gates[0], head, heads));
      }
      return by_head;
    };
    const auto queries = [&](const char* ending) {
      const std::string name = spec.modules.query + ending;
      return rotated(mapped(find(name, "q"), spec.query_norm ? 1 : query_scale),
                     spec.gates_output ? find(name, "gate") : Pieces(), spec.heads);
    };
    const auto keys = [&](const char* ending) {
      return rotated(find(spec.modules.key + ending, "k"), {}, spec.kv_heads);
    };
    const auto values = [&](const char* ending) { return find(spec.modules.value + ending, "v"); };
    if (dialect_.has(Dialect::kFusesQkv)) {
      add_both("attn_qkv", [&](const char* ending) { return queries(ending) + keys(ending) + values(ending); });
    } else {
      add_both("attn_q", queries);
      add_both("attn_k", keys);
      add_both("attn_v", values);
    }
    add_norm("attn_q_norm", spec.query_norm, query_scale);
    add_norm("attn_k_norm", spec.key_norm);
    if (!spec.sinks.empty()) add("attn_sinks.weight", find(spec.sinks));
    add_module("attn_output", spec.modules.out);
  }

  void add_gated_delta(const GatedDeltaSpec& spec) {
    const auto heads = [&](const char* name) { return by_value_heads(spec, find(spec.module + name, "v")); };
    const auto mixed = [&](const char* name) {
      return find(spec.module + name, "q") + find(spec.module + name, "k") + heads(name);
    };
    add("attn_qkv.weight", mixed(".in_proj_qkv.weight"));
    add("attn_gate.weight", heads(".in_proj_z.weight"));
    add("ssm_beta.weight", heads(".in_proj_b.weight"));
    add("ssm_alpha.weight", heads(".in_proj_a.weight"));
    add("ssm_conv1d.weight", mixed(".conv1d.weight")).stays_fp32 = true;
    add("ssm_dt.bias", heads(".dt_bias"));
    for (Piece& piece : add("ssm_a", heads(".A_log")).pieces) piece.map = [](float value) { return -std::exp(value); };
    add_norm("ssm_norm", spec.norm);
    std::vector<int64_t>& order = add("ssm_out.weight", find(spec.module + ".out_proj.weight")).column_order;
    for (int64_t col = 0; col < spec.value_heads * spec.value_size; ++col)
      order.push_back(value_head_at(spec, col / spec.value_size) * spec.value_size + col % spec.value_size);
  }

  void add_mlp(const MlpSpec& spec, const std::string& suffix) {
    const MlpSpec::Modules& modules = spec.modules;
    if (modules.gate == modules.up) {
      add_both("ffn_up",
               [&](const char* ending) { return find(modules.up + ending, "gate") + find(modules.up + ending, "up"); });
    } else {
      add_module("ffn_gate" + suffix, modules.gate);
      add_module("ffn_up" + suffix, modules.up);
    }
    add_module("ffn_down" + suffix, modules.down);
  }

  void add_moe(const MoeSpec& spec) {
    const int64_t experts = spec.experts.count;
    add("ffn_gate_inp.weight", find(spec.router.module + ".weight")).stays_fp32 = true;
    if (spec.router.bias) add("ffn_gate_inp.bias", find(spec.router.module + ".bias"));
    for (const bool is_bias : {false, true}) {
      if (is_bias && !spec.experts.bias) continue;
      const std::string ending = is_bias ? ".bias" : ".weight";
      const Piece gate_up = find(spec.experts.gate_up() + (is_bias ? "_bias" : ""))[0];
      std::array<Pieces, 2> halves;
      for (int64_t i = 0; i < 2 * experts; ++i) halves[i % 2].push_back(share(gate_up, i, 2 * experts));
      add("ffn_gate_exps" + ending, halves[0], experts);
      add("ffn_up_exps" + ending, halves[1], experts);
      add("ffn_down_exps" + ending, find(spec.experts.down() + (is_bias ? "_bias" : "")), experts);
    }
    if (spec.dense) add_mlp(*spec.dense, spec.norms ? "" : "_shexp");
    if (!spec.dense_gate.empty()) {
      ModelTensor& gate = add("ffn_gate_inp_shexp.weight", find(spec.dense_gate + ".weight"));
      gate.shape = {a_.width};
      gate.stays_fp32 = true;
    }
    if (!spec.norms) return;
    add("ffn_gate_inp.scale", find(spec.norms->router.module));
    add("ffn_down_exps.scale", find(spec.router.expert_scale));
    add_norm("ffn_norm", spec.norms->dense_before);
    add_norm("post_ffw_norm_1", spec.norms->dense_after);
    add_norm("pre_ffw_norm_2", spec.norms->experts_before);
    add_norm("post_ffw_norm_2", spec.norms->experts_after);
  }

  const Dialect& dialect_;
  const Architecture& a_;
  std::map<std::string, const Parameter*> by_name_;
  std::string prefix_;  // of the present block's tensors
};

}  // namespace

std::vector<ModelTensor> model_tensors(const Dialect& dialect, const Architecture& architecture,
                                       const ParameterTable& table) {
  return TensorList(dialect, architecture, table).tensors;
}

}  // namespace trireme::gguf

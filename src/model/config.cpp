#include "model/config.h"

#include <fmt/format.h>

#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/wording.h"
#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view model_class;
  Architecture (*read)(const Json& config);
};

constexpr std::array kFamilies = {Family{"llama", "LlamaForCausalLM", read_llama},
                                  Family{"mistral", "MistralForCausalLM", read_mistral},
                                  Family{"qwen2", "Qwen2ForCausalLM", read_qwen2},
                                  Family{"qwen3", "Qwen3ForCausalLM", read_qwen3},
                                  Family{"gpt2", "GPT2LMHeadModel", read_gpt2},
                                  Family{"mpt", "MPTForCausalLM", read_mpt},
                                  Family{"bert", "BertForMaskedLM", read_bert},
                                  Family{"roberta", "RobertaForMaskedLM", read_roberta},
                                  Family{"xlm-roberta", "XLMRobertaForMaskedLM", read_roberta}};

// Goes before the model_type of a model that Transformers would compute wrongly, so that it does not load there.
constexpr std::string_view kOwnTypePrefix = "trireme_";

struct Refusal {
  std::string_view model_type;
  std::string_view reason;
};

constexpr std::string_view kExperts = "its MLP is a mixture of experts, chosen per token by a router";
constexpr std::array kRefusals = {
    Refusal{"mixtral", kExperts},
    Refusal{"qwen2_moe", kExperts},
    Refusal{"qwen3_moe", kExperts},
    Refusal{"deepseek_v2", "it has multi-head latent attention, and a mixture of experts"},
    Refusal{"deepseek_v3", "it has multi-head latent attention, and a mixture of experts"},
    Refusal{"gemma", "it scales its embeddings, and adds 1 to its norms' weights"},
    Refusal{"gemma2", "it soft-caps attention scores and logits, and has four norms in a block"},
    Refusal{"gemma3_text", "it has four norms in a block, and two kinds of rotary positions"}};

constexpr double kMostParameters = 1e14;

Architecture read_architecture(const Json& config) {
  const Json type = config["model_type"];
  std::vector<std::string> known;
  std::string_view name = type.string();
  if (name.starts_with(kOwnTypePrefix)) name.remove_prefix(kOwnTypePrefix.size());
  for (const Family& family : kFamilies) {
    if (name == family.model_type) {
      Architecture architecture = family.read(config);
      architecture.family = family.model_type;
      architecture.model_class = family.model_class;
      return architecture;
    }
    known.emplace_back(family.model_type);
  }
  std::string problem = fmt::format("the model type {} is not supported", type.shown());
  for (const Refusal& refusal : kRefusals) {
    if (type.string() == refusal.model_type) problem += fmt::format(": {}", refusal.reason);
  }
  type.fail(problem, "use a model of type " + list_of(known, "or"));
}

DType read_dtype(const Json& config) {
  const std::string name = config["dtype"].string_or(config["torch_dtype"].string_or("float32"));
  return name == "bfloat16" ? DType::kBF16 : (name == "float16" ? DType::kF16 : DType::kF32);
}

}  // namespace

ModelConfig read_model_config(const fs::path& path) {
  return read_model_config(Json::read(path, "correct the value, or use the config.json that came with the weights"));
}

ModelConfig read_model_config(const Json& config) {
  ModelConfig model{read_architecture(config), read_eos_ids(config), read_dtype(config), config.raw().dump()};
  const Architecture& a = model.architecture;
  if (config["quantization_config"]) refuse_feature(config["quantization_config"], "a quantised model");
  if (config["add_cross_attention"].boolean_or(false)) refuse_feature(config["add_cross_attention"], "cross-attention");
  if (const Json pruned = config["pruned_heads"]; pruned && !pruned.raw().empty())
    refuse_feature(pruned, "pruned heads");
  if (config["is_causal"].boolean_or(!a.masked_lm) == a.masked_lm)
    refuse_feature(config["is_causal"], "another attention mask than the family's");
  if (config["id_channels"] && !a.masked_lm) refuse_feature(config["id_channels"], "id channels in a causal model");

  const double per_block =
      static_cast<double>(a.width) * static_cast<double>(4 * a.heads * a.head_size + 3 * a.mlp_width);
  if (per_block * static_cast<double>(a.blocks) > kMostParameters)
    config.fail(fmt::format("the model has more than {:g} parameters", kMostParameters));
  return model;
}

std::optional<Json> scoring_class(const Json& config) {
  const Json classes = config["architectures"];
  for (const Json& name : classes.is_array() ? classes.items() : std::vector<Json>()) {
    if (name.string().ends_with("Classification") || name.string().ends_with("QuestionAnswering")) return name;
  }
  return std::nullopt;
}

std::string exported_model_type(const Architecture& architecture) {
  return fmt::format("{}{}", architecture.runs_in_transformers ? "" : kOwnTypePrefix, architecture.family);
}

std::string exported_config(const std::string& text, DType dtype) {
  const Json source = Json::parse(text, "config.json", "correct the file");
  const Architecture a = read_architecture(source);
  nlohmann::json config = source.raw();
  config["model_type"] = exported_model_type(a);
  // An encoder's export keeps its other heads, so its class still fits.
  if (config["architectures"].empty() || (!a.masked_lm && scoring_class(source)))
    config["architectures"] = nlohmann::json::array({a.model_class});
  if (!a.rope.frequencies.empty() && a.family != "mpt") set_rope_parameters(config, rope_parameters_of(config));
  // Transformers 4 reads the first, and 5 the second.
  config["torch_dtype"] = config["dtype"] =
      dtype == DType::kBF16 ? "bfloat16" : (dtype == DType::kF16 ? "float16" : "float32");
  return config.dump(2) + "\n";
}

std::vector<int32_t> read_eos_ids(const Json& config) {
  const Json value = config["eos_token_id"];
  std::vector<int32_t> ids;
  for (const Json& id : value.is_array() ? value.items() : std::vector{value}) {
    if (!id) continue;
    if (id.integer() < 0 || id.integer() > std::numeric_limits<int32_t>::max())
      id.fail(id.shown() + " is not a token id");
    ids.push_back(static_cast<int32_t>(id.integer()));
  }
  return ids;
}

}  // namespace trireme

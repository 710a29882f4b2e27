#include "model/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/wording.h"
#include "model/families/families.h"
#include "model/families/fields.h"
#include "model/wrapper.h"

namespace trireme {
namespace {

// A multimodal model, of which the text model trains. That is described under `text_config`.
struct Wrapper {
  std::string_view model_type;
  std::string_view model_class;
  std::array<std::string_view, 2> text_types;  // the first is the default
  bool caps_logits = false;                    // it honours the text model's cap
};

constexpr std::array kWrappers = {
    Wrapper{"gemma3", "Gemma3ForConditionalGeneration", {"gemma3_text"}},
    Wrapper{"mistral3", "Mistral3ForConditionalGeneration", {"mistral", "ministral3"}},
    Wrapper{"qwen3_vl", "Qwen3VLForConditionalGeneration", {"qwen3_vl_text"}},
    Wrapper{"qwen3_5", "Qwen3_5ForConditionalGeneration", {"qwen3_5_text"}},
    Wrapper{"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", {"qwen3_5_moe_text"}},
    Wrapper{"gemma4", "Gemma4ForConditionalGeneration", {"gemma4_text"}, /*caps_logits=*/true},
    Wrapper{"gemma4_unified", "Gemma4UnifiedForConditionalGeneration", {"gemma4_unified_text"}, /*caps_logits=*/true}};

// Goes before the model_type of a model that Transformers would compute wrongly, so that it does not load there.
constexpr std::string_view kOwnTypePrefix = "trireme_";

struct Refusal {
  std::string_view model_type;
  std::string_view reason;
};

constexpr std::string_view kLatent = "it has multi-head latent attention";
constexpr std::string_view kMamba = "it has Mamba layers";
constexpr std::array kRefusals = {Refusal{"deepseek_v2", kLatent},
                                  Refusal{"deepseek_v3", kLatent},
                                  Refusal{"deepseek_v32", kLatent},
                                  Refusal{"kimi_k2", kLatent},
                                  Refusal{"glm4_moe_lite", kLatent},
                                  Refusal{"mamba", kMamba},
                                  Refusal{"mamba2", kMamba},
                                  Refusal{"nemotron_h", kMamba},
                                  Refusal{"jamba", kMamba},
                                  Refusal{"falcon_h1", kMamba},
                                  Refusal{"granitemoehybrid", kMamba},
                                  Refusal{"glm4_moe", "its router scores experts by a sigmoid, in groups"},
                                  Refusal{"qwen2_moe", "of Qwen's models with experts, 3 and 3.5 are"},
                                  Refusal{"qwen3_next", "of Qwen's models with experts, 3 and 3.5 are"},
                                  Refusal{"gemma", "of the Gemmas, 2, 3 and 4 are"}};

constexpr double kMostParameters = 1e14;

std::string type_in(const nlohmann::json& config, std::string_view fallback = "") {
  const auto type = config.find("model_type");
  const std::string name = type != config.end() && type->is_string() ? type->get<std::string>() : std::string(fallback);
  return name.starts_with(kOwnTypePrefix) ? name.substr(kOwnTypePrefix.size()) : name;
}

// Null for a model that stands alone.
const Wrapper* wrapper_of(const nlohmann::json& config) {
  // Some copies of Ministral 3's config have the text model's type on the outside too.
  const bool is_misnamed = type_in(config) == "ministral3" && config.contains("text_config");
  const auto* found = std::ranges::find(kWrappers, is_misnamed ? "mistral3" : type_in(config), &Wrapper::model_type);
  return found == kWrappers.end() ? nullptr : found;
}

// The text model's keys among those of `part`, which is `config` or a set of changes to it.
nlohmann::json text_part(const nlohmann::json& config, const nlohmann::json& part) {
  if (wrapper_of(config) == nullptr) return part;
  const auto text = part.find("text_config");
  return text != part.end() && text->is_object() ? *text : nlohmann::json::object();
}

std::span<const RopeKeys> rope_keys_of(const nlohmann::json& config) {
  const Wrapper* wrapper = wrapper_of(config);
  const Family* family =
      find_family(type_in(text_part(config, config), wrapper != nullptr ? wrapper->text_types[0] : ""));
  return family != nullptr ? family->rope : std::span<const RopeKeys>();
}

Architecture read_wrapped(const Json& config, const Wrapper& wrapper) {
  const Json text = config["text_config"];
  if (!text.is_object()) text.fail(fmt::format("a model of type {} needs it, as a map", wrapper.model_type));
  const std::string type = text["model_type"].string_or(wrapper.text_types[0]);
  if (type.empty() || std::ranges::count(wrapper.text_types, type) == 0)
    refuse_feature(text["model_type"], fmt::format("another text model inside {}", wrapper.model_type));
  const Family& family = *find_family(type);
  Architecture a = family.read({text, std::string(kWrappedBase), family.rope});
  if (a.head.soft_cap > 0 && !wrapper.caps_logits)
    refuse_feature(text["final_logit_softcapping"], "a cap on a multimodal model's logits");
  a.head.tied = config["tie_word_embeddings"].boolean_or(a.head.tied);
  a.family = wrapper.model_type;
  a.model_class = wrapper.model_class;
  a.is_wrapped = true;
  a.names.derived.emplace_back("embeddings.position_ids");  // of a vision tower
  return a;
}

[[noreturn]] void refuse_type(const Json& type) {
  std::vector<std::string> known;
  for (const Family& family : families()) {
    if (!family.model_class.empty()) known.emplace_back(family.model_type);
  }
  for (const Wrapper& wrapper : kWrappers) known.emplace_back(wrapper.model_type);
  std::string problem = fmt::format("the model type {} is not supported", type.shown());
  for (const Refusal& refusal : kRefusals) {
    if (type.string() == refusal.model_type) problem += fmt::format(": {}", refusal.reason);
  }
  type.fail(problem, "use a model of type " + list_of(known, "or", known.size()));
}

Architecture read_architecture(const Json& config) {
  const Json type = config["model_type"];
  if (const Wrapper* wrapper = wrapper_of(config.raw())) return read_wrapped(config, *wrapper);
  const Family* family = find_family(type_in(config.raw()));
  if (family == nullptr || family->model_class.empty()) refuse_type(type);
  Architecture a = family->read({config, std::string(family->base), family->rope});
  a.family = family->model_type;
  a.model_class = family->model_class;
  return a;
}

DType read_dtype(const Json& config) {
  std::string name = "float32";
  for (const Json& part : {text_config(config), config})
    name = part["dtype"].string_or(part["torch_dtype"].string_or(name));
  return name == "bfloat16" ? DType::kBF16 : (name == "float16" ? DType::kF16 : DType::kF32);
}

// The keys that any family's config may have.
void refuse_general_features(const Json& config, const Architecture& a) {
  if (config["add_cross_attention"].boolean_or(false)) refuse_feature(config["add_cross_attention"], "cross-attention");
  if (const Json pruned = config["pruned_heads"]; pruned && !pruned.raw().empty())
    refuse_feature(pruned, "pruned heads");
  for (const AttentionSpec* attention : a.all<AttentionSpec>()) {
    if (config["is_causal"].boolean_or(attention->causal) != attention->causal)
      refuse_feature(config["is_causal"], "another attention mask than the family's");
    if (attention->rope && attention->rope.short_context() != a.short_context())
      refuse_feature(config[config["rope_scaling"] ? "rope_scaling" : "rope_parameters"],
                     "LongRoPE in only some blocks");
  }
  if (config["id_channels"] && a.channels.empty()) refuse_feature(config["id_channels"], "id channels in this family");
}

}  // namespace

ModelConfig read_model_config(const fs::path& path) {
  return read_model_config(Json::read(path, "correct the value, or use the config.json that came with the weights"));
}

ModelConfig read_model_config(const Json& config) {
  ModelConfig model{read_architecture(config), read_eos_ids(config), read_dtype(config), config.raw().dump()};
  Architecture& a = model.architecture;
  a.quantization =
      read_quantization((config["quantization_config"] ? config : text_config(config))["quantization_config"]);
  for (const Json& part : {config, text_config(config)}) refuse_general_features(part, a);
  double weights = 0;
  for (const BlockSpec& block : a.blocks) weights += block.weights_per_token(a.width);
  if (weights > kMostParameters) config.fail(fmt::format("the model has more than {:g} parameters", kMostParameters));
  return model;
}

Json text_config(const Json& config) { return wrapper_of(config.raw()) != nullptr ? config["text_config"] : config; }

nlohmann::json& text_config(nlohmann::json& config) {
  const bool has_one =
      wrapper_of(config) != nullptr && config.contains("text_config") && config["text_config"].is_object();
  return has_one ? config["text_config"] : config;
}

void copy_rope(const nlohmann::json& source, nlohmann::json& config) {
  copy_rope(rope_keys_of(config), text_part(config, source), text_config(config));
}

bool change_rope(const nlohmann::json& source, const nlohmann::json& changes, nlohmann::json& config) {
  return change_rope(rope_keys_of(config), text_part(config, source), text_part(config, changes), text_config(config));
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

std::string exported_config(const std::string& text, DType dtype, bool has_classifier, bool is_adapters) {
  const Json source = Json::parse(text, "config.json", "correct the file");
  const Architecture a = read_model_config(source).architecture;
  nlohmann::json config = source.raw();
  config["model_type"] = exported_model_type(a);
  if (!is_adapters) {
    for (nlohmann::json* part : {&config, &text_config(config)}) part->erase("quantization_config");
    if (is_nf4(a.quantization.format)) config[kExpandedKey] = true;
  }
  // An encoder's export keeps its other heads, so its class still fits.
  if (config["architectures"].empty() || (!a.head.fills_masks && !has_classifier && scoring_class(source)))
    config["architectures"] = nlohmann::json::array({a.model_class});
  copy_rope(source.raw(), config);
  // Transformers' releases differ in which of a wrapper's two they read, and in its default.
  if (a.is_wrapped) config["tie_word_embeddings"] = text_config(config)["tie_word_embeddings"] = a.head.tied;
  // Transformers 4 reads the first, and 5 the second.
  const char* name = dtype == DType::kBF16 ? "bfloat16" : (dtype == DType::kF16 ? "float16" : "float32");
  for (nlohmann::json* part : {&config, &text_config(config)}) (*part)["torch_dtype"] = (*part)["dtype"] = name;
  return config.dump(2) + "\n";
}

std::vector<int32_t> read_eos_ids(const Json& config) {
  const Json value = (config["eos_token_id"] ? config : text_config(config))["eos_token_id"];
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

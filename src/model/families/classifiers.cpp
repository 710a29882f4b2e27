#include "model/families/classifiers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/families/fields.h"

namespace trireme {
namespace {

using Pooling = ClassifierSpec::Pooling;

// By family: what goes before "ForSequenceClassification".
constexpr auto kClassNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"bert", "Bert"},
    {"gemma2", "Gemma2"},
    {"gemma3", "Gemma3"},
    {"gemma3_text", "Gemma3Text"},
    {"gpt2", "GPT2"},
    {"gpt_oss", "GptOss"},
    {"llama", "Llama"},
    {"ministral3", "Ministral3"},
    {"mistral", "Mistral"},
    {"mixtral", "Mixtral"},
    {"modernbert", "ModernBert"},
    {"mpt", "Mpt"},
    {"phi3", "Phi3"},
    {"qwen2", "Qwen2"},
    {"qwen3", "Qwen3"},
    {"qwen3_5", "Qwen3_5"},
    {"qwen3_5_text", "Qwen3_5Text"},
    {"qwen3_moe", "Qwen3Moe"},
    {"roberta", "Roberta"},
    {"smollm3", "SmolLM3"},
    {"xlm-roberta", "XLMRoberta"},
});

ClassifierSpec encoder_classifier(const Architecture& a, const Json& config) {
  if (a.family == "modernbert") {
    const Json pooling = config["classifier_pooling"];
    if (pooling.string_or("cls") != "cls" && pooling.string() != "mean") refuse_feature(pooling, "such a pooling");
    return {.pooling = pooling.string_or("cls") == "mean" ? Pooling::kMean : Pooling::kFirst,
            .transform = a.head.transform,
            .dropout = read_rate(config["classifier_dropout"], 0),
            .module = "classifier",
            .bias = true};
  }
  const bool is_bert = a.family == "bert";
  const float dropout = read_rate(config["classifier_dropout"], read_rate(config["hidden_dropout_prob"], 0.1));
  // A soft cap of 1 is tanh.
  return {.pooling = Pooling::kFirst,
          .pooled_dropout = is_bert ? 0 : dropout,
          .transform = TransformSpec{is_bert ? a.names.base + "pooler.dense" : "classifier.dense", /*bias=*/true,
                                     op::Function::kSoftCap},
          .dropout = dropout,
          .module = is_bert ? "classifier" : "classifier.out_proj",
          .bias = true};
}

}  // namespace

std::string classifier_class(const Architecture& architecture) {
  const auto* found = std::ranges::find(kClassNames, architecture.family, &decltype(kClassNames)::value_type::first);
  return found == kClassNames.end() ? "" : std::string(found->second) + "ForSequenceClassification";
}

void remove_head(Architecture& a) {
  const auto leave_out = [&](const std::optional<TransformSpec>& transform) {
    if (!transform) return;
    a.names.unused.push_back(transform->module + ".");
    if (transform->norm) a.names.unused.push_back(transform->norm->module + ".");
    if (transform->length) a.names.unused.push_back(transform->length->tensor);
  };
  leave_out(a.head.transform);
  if (a.auxiliary_head) {
    leave_out(a.auxiliary_head->classifier.transform);
    a.names.unused.push_back(a.auxiliary_head->classifier.module + ".");
    a.auxiliary_head.reset();
  }
  a.classifier = ClassifierSpec{.classes = 0};
  a.head = {.fills_masks = a.head.fills_masks};
}

void add_classifier(Architecture& a, const Json& config) {
  const Json text = a.is_wrapped ? config["text_config"] : config;
  a.classifier = a.head.fills_masks ? encoder_classifier(a, config)
                                    : ClassifierSpec{.pad_id = text["pad_token_id"].integer_or(-1), .module = "score"};
  a.classifier->classes = config["id2label"] ? std::ssize(config["id2label"].keys()) : 2;
  if (a.classifier->classes == 0) config["id2label"].fail("it names no class");
  a.model_class = classifier_class(a);
  a.head = {.fills_masks = a.head.fills_masks};
}

}  // namespace trireme

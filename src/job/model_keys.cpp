#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "job/keys.h"

namespace trireme {
namespace {

using namespace codec;
using Texts = std::vector<std::string>;

template <class T>
void read_entry(const Value& map, std::string_view name, const Codec<T>& type, T& to) {
  if (const Value* entry = map.find(name)) to = type.require(*entry);
}

Codec<Texts> texts(std::string expected) {
  return {std::move(expected),
          [](const Value& value) -> std::optional<Texts> {
            const Texts read = value.shape == Value::Shape::kList ? value.items : Texts{value.text};
            const auto is_text = [](const std::string& text) {
              return !text.empty() && text.find('\0') == std::string::npos;
            };
            return std::ranges::all_of(read, is_text) ? std::optional(read) : std::nullopt;
          },
          [](const Texts& held) {
            Texts quoted;
            for (const std::string& text : held) quoted.push_back(json_string(text));
            return fmt::format("[{}]", fmt::join(quoted, ", "));
          }};
}

// PEFT's name for all of them is taken too.
Codec<Texts> lora_targets() {
  return or_word("all", Codec<Texts>{"a list of projections, as [q_proj, v_proj]",
                                     [](const Value& value) -> std::optional<Texts> {
                                       if (value.text == "all-linear") return Texts{};
                                       const auto read = texts("").read(value);
                                       return read && !read->empty() ? read : std::nullopt;
                                     },
                                     texts("").write});
}

Codec<Lora> lora() {
  return {"null, or a map such as {rank: 8, alpha: 16, targets: [q_proj, v_proj]}",
          [](const Value& value) -> std::optional<Lora> {
            if (value.shape == Value::Shape::kNull) return Lora{};
            if (value.shape != Value::Shape::kMap) return std::nullopt;
            value.allow_only({"rank", "alpha", "dropout", "targets", "rslora"});
            Lora read{.rank = 8, .alpha = 16};
            double dropout = 0;
            read_entry(value, "rank", integer(1, 4096), read.rank);
            read_entry(value, "alpha", number(1e-6, 1e6), read.alpha);
            read_entry(value, "dropout", number(0, 0.99), dropout);
            read_entry(value, "targets", lora_targets(), read.targets);
            read_entry(value, "rslora", boolean(), read.rank_stabilised);
            read.dropout = static_cast<float>(dropout);
            return read;
          },
          [](const Lora& held) -> std::string {
            if (!held) return "null";
            return fmt::format("{{rank: {}, alpha: {}, dropout: {}, targets: {}, rslora: {}}}", held.rank,
                               number(0, 0).write(held.alpha), held.dropout, lora_targets().write(held.targets),
                               held.rank_stabilised);
          }};
}

Codec<std::map<std::string, int64_t>> channels() {
  using Sizes = std::map<std::string, int64_t>;
  return {"a map of columns to their numbers of ids, as {age: 120}",
          [](const Value& value) -> std::optional<Sizes> {
            if (value.shape != Value::Shape::kMap) return std::nullopt;
            Sizes read;
            for (const Value& entry : value.children)
              read_entry(value, entry.name, integer(1, kMostTokens), read[entry.name]);
            return read;
          },
          [](const Sizes& held) {
            Texts entries;
            for (const auto& [name, size] : held) entries.push_back(fmt::format("{}: {}", json_string(name), size));
            return fmt::format("{{{}}}", fmt::join(entries, ", "));
          }};
}

// NOLINTNEXTLINE(misc-no-recursion): the job's reader bounds the depth
nlohmann::json as_json(const Value& value) {
  using enum Value::Shape;
  if (value.shape == kNull || value.text == "null") return nullptr;
  if (value.shape == kScalar) {
    if (const auto flag = boolean().read(value)) return *flag;
    const auto number = parse_number(value.text);
    if (!number) return value.text;
    const bool whole = value.text.find_first_of(".eE") == std::string::npos && std::abs(*number) < 0x1p53;
    return whole ? nlohmann::json(static_cast<int64_t>(*number)) : nlohmann::json(*number);
  }
  nlohmann::json json = value.shape == kMap ? nlohmann::json::object() : nlohmann::json::array();
  for (const Value& child : value.children)
    (value.shape == kMap ? json[child.name] : json.emplace_back()) = as_json(child);
  return json;
}

Codec<std::string> config_changes() {
  return {"a map of keys of config.json, as {hidden_dropout_prob: 0.2}",
          [](const Value& value) -> std::optional<std::string> {
            if (value.shape != Value::Shape::kMap) return std::nullopt;
            return value.children.empty()
                       ? ""
                       : as_json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
          },
          [](const std::string& held) { return held; }};
}

Key lora_key() {
  Key asked = key("model.lora", FIELD(model.lora), lora());
  asked.read = [read = asked.read](Job& job, const Value& value) {
    read(job, value);
    choose_default_lr(job);
  };
  return asked;
}

}  // namespace

std::vector<Key> model_keys() {
  return {
      key("model.source", FIELD(model.source), or_null(folder_or_hub_name())),
      key("model.init", FIELD(model.pretrained), choice<bool>({{"pretrained", true}, {"random", false}})),
      key("model.tokenizer", FIELD(model.tokenizer), or_null(folder_or_hub_name())),
      key("model.pad_token", FIELD(model.pad_token), or_null(name())),
      key("model.added_tokens", FIELD(model.added_tokens), or_null(texts("a list of tokens, as [\"<tool>\"]"))),
      key("model.config", FIELD(model.config), or_null(config_changes())),
      key("model.extrapolate", FIELD(model.extrapolate), boolean()),
      key("model.channels", FIELD(model.channels), or_null(channels())),
      key("model.quantize", FIELD(model.quantize),
          or_null(choice<Quantize>({{"nf4", Quantize::kToNf4}, {"dequantize", Quantize::kDequantize}}))),
      lora_key(),
      key("model.trainable_tokens", FIELD(model.trainable_tokens), or_auto(or_null(token_ids()))),
      key("model.expert_adapters", FIELD(model.adapts_all_experts), choice<bool>({{"all", true}, {"as_peft", false}})),
      key("model.balancing_loss", FIELD(model.balancing_loss), or_auto(or_auto(number(0, 1e6), "always"), "config")),
      key("model.freeze", FIELD(model.freeze),
          or_null(texts("a list of patterns, as [embed_tokens, \"layers.[0-3]\"]"))),
      key("model.verify_base", FIELD(model.verify_base), boolean()),
  };
}

Codec<Texts> texts_type(std::string expected) { return texts(std::move(expected)); }

}  // namespace trireme

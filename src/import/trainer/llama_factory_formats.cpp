#include "import/trainer/llama_factory_formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace trireme::import::trainer {
namespace {

// Each part is a list in Jinja of pieces that are tokenised apart. `text` is the message's.
struct Template {
  std::string_view name;
  std::string_view start;
  std::string_view system;  // empty if its text goes before the first user's, as `folded_system` has it
  std::string_view user;
  std::string_view assistant;
  std::string_view default_system;
  std::string_view end_of_text;
  std::string_view folded_system;
};

constexpr std::string_view kChatMlSystem = R"('<|im_start|>system\n' + text + '<|im_end|>\n')";
constexpr std::string_view kChatMlUser = R"('<|im_start|>user\n' + text + '<|im_end|>\n<|im_start|>assistant\n')";
constexpr std::string_view kChatMlAssistant = R"(text + '<|im_end|>\n')";

constexpr Template chat_ml(std::string_view name, std::string_view default_system) {
  return {name, "", kChatMlSystem, kChatMlUser, kChatMlAssistant, default_system, "<|im_end|>"};
}

constexpr std::array kTemplates = {
    Template{"empty", "", "text", "text", "text"},
    Template{"default", "", R"('System: ' + text, eos_token, '\n')", R"('Human: ' + text, eos_token, '\nAssistant:')",
             R"(text, eos_token, '\n')"},
    Template{"alpaca", "", "text", R"('### Instruction:\n' + text + '\n\n### Response:\n')",
             R"(text, eos_token, '\n\n')",
             "Below is an instruction that describes a task. Write a response that appropriately completes the "
             "request.\n\n"},
    Template{"llama2", "", "", "bos_token, '[INST] ' + text + ' [/INST]'", "text, eos_token", "", "",
             R"('<<SYS>>\n' + system + '\n<</SYS>>\n\n')"},
    Template{"mistral", "bos_token", "", "'[INST] ' + text + '[/INST]'", "' ' + text, eos_token", "", "",
             R"(system + '\n\n')"},
    Template{"llama3", "bos_token", R"('<|start_header_id|>system<|end_header_id|>\n\n' + text + '<|eot_id|>')",
             R"('<|start_header_id|>user<|end_header_id|>\n\n' + text + '<|eot_id|>)"
             R"(<|start_header_id|>assistant<|end_header_id|>\n\n')",
             "text + '<|eot_id|>'", "", "<|end_of_text|>"},
    chat_ml("chatml", ""),
    chat_ml("qwen", "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."),
    chat_ml("qwen3_nothink", ""),
    // An answer with no reasoning learns an empty block of it.
    Template{"qwen3", "", kChatMlSystem, kChatMlUser,
             R"('' if '<think>' in text or '</think>' in text else '<think>\n\n</think>\n\n', text + '<|im_end|>\n')",
             "", "<|im_end|>"},
};

const Template* find_template(std::string_view name) {
  const auto* found = std::ranges::find(kTemplates, name, &Template::name);
  return found == kTemplates.end() ? nullptr : found;
}

std::string written(std::string_view pieces) {
  return "{% for piece in [" + std::string(pieces) + "] if piece %}{{ piece }}{{ token_break }}{% endfor %}";
}

std::string learnt(const std::string& jinja) { return "{% generation %}" + jinja + "{% endgeneration %}"; }

// A column by its role: a value in Jinja, which is none if the data set has no such column. The usual names hold
// only for an entry that names no columns at all.
std::string column(const Json& info, std::string_view role, std::string_view usual = "") {
  const std::string name = info["columns"][role].string_or(info["columns"] ? "" : usual);
  return name.empty() ? "none" : fmt::format("row[{}]", json_string(name));
}

std::string alpaca_turns(const Json& info) {
  const std::string prompt = column(info, "prompt", "instruction");
  const std::string query = column(info, "query", "input");
  return "{% for asked, answer in " + column(info, "history") +
         " or [] %}{% set chat.turns = chat.turns + [{'role': 'user', 'content': asked}, "
         "{'role': 'assistant', 'content': answer}] %}{% endfor %}"
         "{% set chat.turns = chat.turns + [{'role': 'user', 'content': [" +
         prompt + ", " + query + "] | select | join('\\n')}" +
         (info["columns"]["chosen"]
              ? ""
              : ", {'role': 'assistant', 'content': " + column(info, "response", "output") + "}") +
         "] %}";
}

// The row that `chat.turns` make. A preference's answers are texts, or in ShareGPT's form one turn each.
std::string row_of_turns(const Json& info, bool is_alpaca) {
  if (!info["columns"]["chosen"]) return "{{ {'messages': chat.turns} | tojson }}";
  const std::string text =
      is_alpaca ? "" : fmt::format("[{}]", json_string(info["tags"]["content_tag"].string_or("value")));
  const auto answered = [&](std::string_view role) {
    return fmt::format("'{}': chat.turns + [{{'role': 'assistant', 'content': {}{}}}]", role, column(info, role), text);
  };
  return "{{ {" + answered("chosen") + ", " + answered("rejected") + "} | tojson }}";
}

std::string sharegpt_turns(const Json& info) {
  const auto tag = [&](std::string_view name, std::string_view usual) {
    return json_string(info["tags"][name].string_or(usual));
  };
  const std::string role =
      fmt::format("{{{}: 'user', {}: 'assistant', {}: 'system'}}[turn[{}]]", tag("user_tag", "human"),
                  tag("assistant_tag", "gpt"), tag("system_tag", "system"), tag("role_tag", "from"));
  return "{% for turn in " + column(info, "messages", "conversations") + " %}{% set role = " + role +
         " or raise_exception('only system, user and assistant turns are translated') %}"
         "{% set chat.turns = ([] if role == 'system' else chat.turns) + [{'role': role, 'content': turn[" +
         tag("content_tag", "value") + "]}] %}{% endfor %}";
}

}  // namespace

std::string row_template(const Json& info, bool as_text) {
  for (const char* kind : {"images", "videos", "audios", "kto_tag", "tools"}) {
    if (const Json named = info["columns"][kind]) named.fail("only text and plain conversations are translated");
  }
  if (info["num_samples"]) info["num_samples"].fail("a random draw of rows is not translated", "use --max_samples");
  const std::string formatting = info["formatting"].string_or("alpaca");
  if (formatting != "alpaca" && (formatting != "sharegpt" || as_text))
    info["formatting"].fail(as_text ? "it must be alpaca to pretrain" : "only alpaca and sharegpt are translated");

  const bool is_alpaca = formatting == "alpaca";
  const std::string first_column =
      is_alpaca ? column(info, "prompt", "instruction") : column(info, "messages", "conversations");
  const std::string system = column(info, "system");
  const std::string rewritten = as_text ? "{{ {'text': [" + first_column + ", " + column(info, "query", "input") +
                                              "] | select | join('\\n')} | tojson }}"
                                        : "{% set chat = namespace(turns=[{'role': 'system', 'content': " + system +
                                              "}] if " + system + " else []) %}" +
                                              (is_alpaca ? alpaca_turns(info) : sharegpt_turns(info)) +
                                              row_of_turns(info, is_alpaca);
  // Rows of another kind are those that were given in place of the data set.
  return "{% if " + first_column + " is defined %}" + rewritten + "{% else %}{{ row | tojson }}{% endif %}";
}

std::vector<std::string> template_names() {
  std::vector<std::string> names;
  for (const Template& each : kTemplates) names.emplace_back(each.name);
  return names;
}

std::optional<std::string> chat_template(std::string_view name, const Prompting& prompting) {
  const Template* format = find_template(name);
  if (format == nullptr) return std::nullopt;
  const auto prompt = [&](const std::string& jinja) { return prompting.trains_on_prompts ? learnt(jinja) : jinja; };
  const std::string default_system = prompting.default_system.value_or(std::string(format->default_system));
  const bool folds = format->system.empty();

  std::string jinja = "{% set system = (messages[0].content if messages[0].role == 'system' else '') or " +
                      json_string(default_system) + " %}";
  if (!format->start.empty()) jinja += prompt(written(format->start));
  if (!folds) jinja += "{% if system %}{% set text = system %}" + prompt(written(format->system)) + "{% endif %}";
  jinja += "{% for message in messages if message.role != 'system' %}{% set text = ";
  if (folds) jinja += fmt::format("({} if system and loop.first else '') + ", format->folded_system);
  jinja += "message.content %}{% if message.role == 'user' %}" + prompt(written(format->user));
  jinja += "{% elif message.role != 'assistant' %}{{ raise_exception('tools are not translated') }}";
  if (!prompting.trains_on_history) jinja += "{% elif not loop.last %}" + written(format->assistant);
  return jinja + "{% else %}" + learnt(written(format->assistant)) + "{% endif %}{% endfor %}";
}

std::string_view end_of_text(std::string_view name) {
  const Template* format = find_template(name);
  return format != nullptr ? format->end_of_text : "";
}

}  // namespace trireme::import::trainer

#include "text/named_templates.h"

#include <algorithm>
#include <array>

namespace trireme {
namespace {

// All but the name are Jinja expressions. `turn` sees the message as `message`, and its content as `text`.
struct Format {
  std::string_view name;
  std::string_view start;
  std::string_view turn;
  std::string_view generation_prompt;
  std::string_view system;  // for a format with no system turn: what goes before the first user's text
};

constexpr std::array kFormats = {
    Format{"chatml", "''", R"('<|im_start|>' + message.role + '\n' + text + '<|im_end|>\n')",
           R"('<|im_start|>assistant\n')"},
    Format{
        "gemma", "bos_token",
        R"('<start_of_turn>' + ('model' if message.role == 'assistant' else message.role) + '\n' + text | trim + '<end_of_turn>\n')",
        R"('<start_of_turn>model\n')", R"(system + '\n\n')"},
    Format{
        "llama2", "''",
        R"(' ' + text | trim + ' ' + eos_token if message.role == 'assistant' else bos_token + '[INST] ' + text | trim + ' [/INST]')",
        "''", R"('<<SYS>>\n' + system + '\n<</SYS>>\n\n')"},
    Format{"llama3", "bos_token",
           R"('<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + text | trim + '<|eot_id|>')",
           R"('<|start_header_id|>assistant<|end_header_id|>\n\n')"},
    Format{"phi3", "''", R"('<|' + message.role + '|>\n' + text + '<|end|>\n')", R"('<|assistant|>\n')"},
    Format{"zephyr", "''", R"('<|' + message.role + '|>\n' + text + eos_token + '\n')", R"('<|assistant|>\n')"},
};

std::string written(std::string_view expression) { return "{{ " + std::string(expression) + " }}"; }

}  // namespace

std::optional<std::string> named_chat_template(std::string_view name) {
  const auto* const format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) return std::nullopt;
  const std::string loop = format->system.empty()
                               ? "{% for message in messages %}{% set text = message.content %}"
                               : "{% set system = messages[0].content if messages[0].role == 'system' else none %}"
                                 "{% for message in (messages if system is none else messages[1:]) %}{% set text = (" +
                                     std::string(format->system) +
                                     " if system and loop.first else '') + message.content %}";
  return written(format->start) + loop + written(format->turn) + "{% endfor %}{% if add_generation_prompt %}" +
         written(format->generation_prompt) + "{% endif %}";
}

std::vector<std::string> chat_template_names() {
  std::vector<std::string> names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  return names;
}

}  // namespace trireme

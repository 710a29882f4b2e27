#include "import/torchtune/message_formats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.h"

namespace trireme::import::torchtune {
namespace {

// Each defines the macro `write`, which is given a message, the texts that it is tokenised in, and whether it is the
// last. Blanks around the tags are not written, since every tag strips those before it.
constexpr std::string_view kLlama3Start = R"(
{%- macro header(role) %}<|start_header_id|>{{ role }}<|end_header_id|>{{ '\n\n' }}{% endmacro %}
{%- macro write(m, texts, last) %}{{ header(m.role) }}
{%- for text in texts %}{{ token_break }}{{ text | trim }}{% endfor %}{{ token_break }}<|eot_id|>{{ token_break }}
{%- endmacro %}<|begin_of_text|>{{ token_break }})";
constexpr std::string_view kLlama3End = "{{ header('assistant') if add_generation_prompt else eos }}";

constexpr std::string_view kQwen2Start = R"(
{%- macro header(role) %}<|im_start|>{{ role + '\n' }}{% endmacro %}
{%- macro write(m, texts, last) %}{{ header(m.role) }}
{%- for text in texts %}{{ token_break }}{{ text }}{% endfor %}{{ token_break }}
{%- if not last or m.role != 'assistant' or add_generation_prompt %}<|im_end|>{{ '\n' }}{{ token_break }}{% endif %}
{%- if last and learns_eos and not add_generation_prompt %}{{ eos }}{% endif %}
{%- endmacro %})";
constexpr std::string_view kQwen2End =
    "{{ header('assistant') if add_generation_prompt else '' if learns_eos else eos }}";

// A text starts with the mark of a word's start, unless the message before it ended with no space. Transformers knows
// no token_break, and gets that mark from a space.
constexpr std::string_view kSentencePieceStart = R"(
{%- set state = namespace(starts=true, spaced=true) %}
{%- macro write(m, texts, last) %}{{ bos_token if state.starts }}
{%- for text in texts %}{{ token_break | default(' ') if state.spaced else token_seam }}{{ text.rstrip(' ') }}{% endfor %}
{%- set state.starts = m.role == 'assistant' %}
{%- set state.spaced = state.starts or texts[-1].endswith(' ') %}
{%- if state.starts %}{{ token_break }}{{ eos }}{% endif %}
{%- endmacro %})";

constexpr std::string_view kLlama2System = R"(
{%- set system = ['<<SYS>>\n', messages[0].content, '\n<</SYS>>\n\n'] if messages[0].role == 'system' else [] %})";

// Messages from elsewhere, as in `generate`, do not say whether they are masked.
constexpr std::string_view kMessages = R"(
{%- for m in messages if not (system and m.role == 'system') %}
{%- set before, after = tags.get(m.role, ['', '']) %}
{%- set texts = ([before] if before else []) + (system if m.role == 'user' else []) + [m.content] + ([after] if after else []) %}
{%- if m.masked | default(m.role != 'assistant') %}{{ write(m, texts, loop.last) }}
{%- else %}{% generation %}{{ write(m, texts, loop.last) }}{% endgeneration %}{% endif %}
{%- endfor %})";

std::string cell(std::string_view column) { return fmt::format("row[{}]", json_string(column)); }

// Adding a text makes a missing column an error that names it.
std::string text_cell(std::string_view column) { return cell(column) + " + ''"; }

// `content` is an expression.
std::string message(std::string_view role, std::string_view content, bool is_learnt) {
  return fmt::format("{{'role': '{}', 'content': {}, 'masked': {}}}", role, content, !is_learnt);
}

std::vector<std::string> opening_messages(std::string_view system) {
  if (system.empty()) return {};
  return {message("system", json_string(system), false)};
}

std::string exchange_row(std::string_view system, std::string_view question, std::string_view answer, TrainOn targets) {
  std::vector<std::string> messages = opening_messages(system);
  messages.push_back(message("user", question, targets.user));
  messages.push_back(message("assistant", answer, true));
  return fmt::format("{{{{ {{'messages': [{}]}} | tojson }}}}", fmt::join(messages, ", "));
}

}  // namespace

std::optional<std::vector<RoleTags>> tags_of_prompt_template(std::string_view dotted_name) {
  using Tags = std::vector<RoleTags>;
  if (!dotted_name.starts_with("torchtune.")) return std::nullopt;
  const std::string_view name = dotted_name.substr(dotted_name.rfind('.') + 1);
  if (name == "Llama2ChatTemplate" || name == "MistralChatTemplate") return Tags{{"user", "[INST] ", " [/INST] "}};
  if (name == "GrammarErrorCorrectionTemplate")
    return Tags{{"user", "Correct this to standard English: ", "\n---\nCorrected: "}};
  if (name == "SummarizeTemplate") return Tags{{"user", "Summarize this dialogue:\n", "\n---\nSummary:\n"}};
  if (name == "QuestionAnswerTemplate") return Tags{{"user", "Question: ", "\n\nAnswer: "}};
  if (name != "ChatMLTemplate") return std::nullopt;
  Tags tags;
  for (const char* role : {"system", "user", "assistant"})
    tags.push_back({role, fmt::format("<|im_start|>{}\n", role), "<|im_end|>\n"});
  return tags;
}

std::string chat_template_for(const MessageStyle& style) {
  std::vector<std::string> tags;
  tags.reserve(style.tags.size());
  for (const auto& [role, before, after] : style.tags)
    tags.push_back(fmt::format("{}: [{}, {}]", json_string(role), json_string(before), json_string(after)));
  std::string jinja = fmt::format("{{%- set tags = {{{}}} %}}\n{{%- set eos = {} %}}", fmt::join(tags, ", "),
                                  style.eos.empty() ? "eos_token" : json_string(style.eos));
  jinja += style.llama2_system ? kLlama2System : "\n{%- set system = [] %}";
  const auto ending = [&](std::string_view usual) {
    return style.ends_with_answer ? "{{ header('assistant') if add_generation_prompt }}" : usual;
  };
  switch (style.format) {
    case MessageFormat::kLlama3: return fmt::format("{}{}{}{}", jinja, kLlama3Start, kMessages, ending(kLlama3End));
    case MessageFormat::kQwen2:
      return fmt::format("{}\n{{%- set learns_eos = {} %}}{}{}{}", jinja, !style.truncates, kQwen2Start, kMessages,
                         ending(kQwen2End));
    case MessageFormat::kSentencePiece: break;
  }
  return fmt::format("{}{}{}", jinja, kSentencePieceStart, kMessages);
}

std::string alpaca_row(std::string_view instruction, std::string_view input, std::string_view output, TrainOn targets) {
  const std::string prompt =
      fmt::format(R"('Below is an instruction that describes a task' + )"
                  R"((', paired with an input that provides further context' if {1} else '') + )"
                  R"('. Write a response that appropriately completes the request.\n\n### Instruction:\n' + {0} + )"
                  R"(('\n\n### Input:\n' ~ {1} if {1} else '') + '\n\n### Response:\n')",
                  cell(instruction), cell(input));
  return exchange_row("", prompt, text_cell(output), targets);
}

std::string instruct_row(std::string_view input, std::string_view output, std::string_view system, TrainOn targets) {
  return exchange_row(system, text_cell(input), text_cell(output), targets);
}

std::string preference_row(std::string_view prompt, std::string_view chosen, std::string_view rejected,
                           std::string_view system) {
  const auto conversation = [&](std::string_view column) {
    const std::string opening = fmt::format("[{}] + ", fmt::join(opening_messages(system), ""));
    if (prompt.empty())
      return opening + cell(column) + (system.empty() ? "" : " | rejectattr('role', 'eq', 'system') | list");
    return fmt::format("{}[{}, {}]", opening, message("user", text_cell(prompt), false),
                       message("assistant", text_cell(column), true));
  };
  return fmt::format("{{{{ {{'chosen': {}, 'rejected': {}}} | tojson }}}}", conversation(chosen),
                     conversation(rejected));
}

std::string conversation_row(std::string_view column, bool is_sharegpt, std::string_view system, TrainOn targets) {
  // Turns alternate, so the assistant's last is one of the last two messages.
  std::string learnt = targets.only_last ? "role == 'assistant' and loop.revindex <= 2" : "role == 'assistant'";
  if (targets.user) learnt += " or role == 'user'";
  if (targets.system) learnt += " or role == 'system'";
  const std::string_view role =
      is_sharegpt ? "{'human': 'user', 'gpt': 'assistant'}.get(m['from'], m['from'])" : "m.role";
  return fmt::format(
      "{{% set all = namespace(messages=[{}]) %}}{{% for m in {} + [] %}}{{% set role = {} + '' %}}"
      "{{% set all.messages = all.messages + [{{'role': role, 'content': m.{}, 'masked': not ({})}}]{} %}}"
      "{{% endfor %}}{{{{ {{'messages': all.messages}} | tojson }}}}",
      fmt::join(opening_messages(system), ""), cell(column), role, is_sharegpt ? "value" : "content", learnt,
      system.empty() ? "" : " if role != 'system' else all.messages");
}

}  // namespace trireme::import::torchtune

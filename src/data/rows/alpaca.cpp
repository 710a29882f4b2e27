#include "data/rows/alpaca.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/wording.h"

namespace trireme {
namespace {

// The two prompts with which Stanford Alpaca was trained.
constexpr std::string_view kWithoutInput =
    "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n"
    "### Instruction:\n{}\n\n### Response:";
constexpr std::string_view kWithInput =
    "Below is an instruction that describes a task, paired with an input that provides further context. "
    "Write a response that appropriately completes the request.\n\n### Instruction:\n{}\n\n### Input:\n{}\n\n### "
    "Response:";

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + "\n\n" + second;
}

std::string question_and_answer(std::string_view user, std::string_view assistant) {
  return fmt::format(R"({{"role":"user","content":{}}},{{"role":"assistant","content":{}}})", json_string(user),
                     json_string(assistant));
}

// Earlier turns, as messages with a comma after each.
std::string history_in(Cells& cells) {
  if (!cells.filled("history")) return "";
  const std::string json = cells.is_list("history") ? cells.json("history") : cells.text("history");
  const BadRow bad{"history is not a list of [user, assistant] pairs: " + shorten(json),
                   "correct the row or remove it"};
  std::string messages;
  try {
    for (const Json& pair : Json::parse(json, "history", "").items()) {
      const std::vector<Json> turns = pair.items();
      if (turns.size() != 2) throw BadRow(bad);
      messages += question_and_answer(turns[0].string(), turns[1].string()) + ",";
    }
  } catch (const InputError&) {
    throw BadRow(bad);
  }
  return messages;
}

}  // namespace

Row read_alpaca(Cells& cells, const std::string& answer, AlpacaStyle style) {
  const std::string instruction = cells.text("instruction");
  const std::string input = joined(cells.text_or_empty("input"), cells.text_or_empty("context"));
  const std::string system = joined(cells.text_or_empty("system"), cells.text_or_empty("system_prompt"));
  const std::string history = history_in(cells);
  if (style == AlpacaStyle::kAuto && !(input.empty() && system.empty() && history.empty())) throw AlpacaFound();

  if (style == AlpacaStyle::kChat) {
    return {.kind = Row::Kind::kChat,
            .chat = {.messages = "[" + history + question_and_answer(joined(instruction, input), answer) + "]",
                     .tools = cells.json("tools"),
                     .system = system}};
  }
  if (!history.empty())
    throw BadRow{"the row has a history, which only a chat template can show",
                 "set data.alpaca to chat, and data.chat_template if the model has none"};
  std::string prompt = joined(instruction, input);
  if (style == AlpacaStyle::kStanford)
    prompt = input.empty() ? fmt::format(kWithoutInput, instruction) : fmt::format(kWithInput, instruction, input);
  return {.kind = Row::Kind::kPromptAndResponse,
          .has_empty_response = answer.empty(),
          .alpaca = style == AlpacaStyle::kAuto ? AlpacaStyle::kPlain : style,
          .prompt = joined(system, prompt),
          .text = answer};
}

}  // namespace trireme

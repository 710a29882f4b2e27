#include "data/rows/row_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/wording.h"
#include "data/files/text_input.h"
#include "data/rows/alpaca.h"
#include "data/rows/column_names.h"
#include "data/rows/id_columns.h"

namespace trireme {
namespace {

// Next to a detected pair, these would be part of the prompt, and leaving them out would change the task.
constexpr std::array<std::string_view, 6> kMorePrompt = {"instruction", "input",         "context",
                                                         "system",      "system_prompt", "history"};
constexpr std::array<std::string_view, 5> kUsualResponses = {"response", "completion", "answer", "output", "solution"};

constexpr const char* kNameTheColumns = "set data.columns to {prompt: NAME, response: NAME} or to {text: NAME}";

// Two JSON lists as one.
std::string concatenated(const std::string& first, const std::string& second) {
  if (first.empty() || second.empty()) return first + second;
  return first.substr(0, first.size() - 1) + "," + second.substr(1);
}

// Of minified JSON, in which a quote inside a text is escaped.
bool ends_with_a_question(std::string_view messages) {
  const auto last = [&](std::string_view role, std::string_view alias) {
    return std::max(messages.rfind(role) + 1, messages.rfind(alias) + 1);
  };
  return last(R"(:"user")", R"(:"human")") > last(R"(:"assistant")", R"(:"gpt")");
}

// A response as the list of messages that ends a conversation.
std::string as_messages(Cells& cells, std::string_view column) {
  std::string json = cells.json(column);
  if (json.starts_with('[')) return json;
  if (json.starts_with('{')) return "[" + json + "]";
  return fmt::format(R"([{{"role":"assistant","content":{}}}])", json_string(cells.text(column)));
}

}  // namespace

RowParser::RowParser(const ReadOptions& options, std::span<const ChannelSpec> channels, bool masked_lm)
    : options_(options),
      channels_(channels),
      masked_lm_(masked_lm),
      prompt_(options.templates.prompt),
      response_(options.templates.response),
      text_(options.templates.text) {
  if (!options.templates.row.empty()) rewriter_.emplace(options.templates.row);
}

std::optional<Row> RowParser::parse(std::string_view json) {
  cells_.parse(json);
  if (rewriter_) {
    std::optional<std::string> rewritten = rewriter_->rewrite(json);
    if (!rewritten) return std::nullopt;
    rewritten_ = std::move(*rewritten);
    cells_.parse(rewritten_);
  }
  Row row = names_columns(options_) ? read_named() : detect();
  row.found_by = found_by_;
  if (masked_lm_ && row.has_responses()) {
    throw BadRow{fmt::format("a masked model learns from text, not from a prompt and a response; the row has {}",
                             cells_.names()),
                 "set data.columns.text to one column, or data.template.text to several, as '{question} {answer}'"};
  }
  if (row.kind != Row::Kind::kIds) row.channels = read_channels(cells_, channels_);
  return row;
}

Row RowParser::read_named() {
  const Columns& columns = options_.columns;
  if (!columns.ids.empty()) return read_ids(cells_, columns.ids, channels_);
  if (!columns.messages.empty()) {
    if (!cells_.filled(columns.messages))
      throw BadRow{fmt::format("there is no conversation in '{}'; the row has {}", columns.messages, cells_.names()),
                   "correct the row, or data.columns"};
    return read_chat(cells_.json(columns.messages));
  }
  if (!columns.text.empty()) return read_text(columns.text);
  if (!text_.parts.empty()) return {.kind = Row::Kind::kText, .text = filled_in(text_)};

  if (cells_.is_list(columns.prompt) && cells_.filled(columns.response))
    return read_chat(concatenated(cells_.json(columns.prompt), as_messages(cells_, columns.response)));
  Row row{.kind = Row::Kind::kPromptAndResponse,
          .prompt = prompt_.parts.empty() ? cells_.text(columns.prompt) : filled_in(prompt_)};
  if (!response_.parts.empty()) {
    row.text = filled_in(response_);
  } else {
    row.text = columns.response.empty() ? usual_response() : cells_.text(columns.response);
  }
  return row;
}

bool RowParser::finds(std::string_view column) {
  found_by_ = column;
  return cells_.filled(column);
}

Row RowParser::detect() {
  if (finds("input_ids")) return read_ids(cells_, "input_ids", channels_);
  if (masked_lm_ && finds("text")) return read_text("text");
  if (std::optional<Row> pair = detect_pair()) {
    pair->passed_over = cells_.filled("text") ? "text" : first_filled(kChatColumns);
    return std::move(*pair);
  }
  if (finds("text")) {
    if (cells_.is_list("text")) {
      throw BadRow{"column 'text' holds a list, not text",
                   "join it; or if these are codes to look up whole, set data.columns.text to text"};
    }
    return {.kind = Row::Kind::kText, .passed_over = first_filled(kChatColumns), .text = cells_.text("text")};
  }

  const bool preference = cells_.has("chosen") && cells_.has("rejected");
  for (const std::string_view column : kChatColumns) {
    if (!finds(column) || (preference && column != "messages")) continue;
    std::string messages = cells_.json(column);
    for (const std::string_view response : kUsualResponses) {
      if (!cells_.filled(response) || !ends_with_a_question(messages)) continue;
      throw BadRow{fmt::format("'{}' ends with the user's turn, and '{}' would be left out", column, response),
                   fmt::format("set data.columns to {{prompt: {}, response: {}}}", column, response)};
    }
    return read_chat(std::move(messages));
  }
  for (const std::string_view column : kCodeColumns) {
    if (!finds(column)) continue;
    Row row = read_codes(column);
    if (masked_lm_ || column != "tokens" || !std::ranges::all_of(row.codes, is_digits)) return row;
    throw BadRow{"the numbers in 'tokens' could be token ids, or codes to look up in the vocabulary",
                 "set data.columns.ids to tokens if they are ids, or else data.columns.text"};
  }
  if (finds("turns") && cells_.json("turns").find("input_ids") != std::string::npos) return read_turns(cells_);
  if (!finds("text") && cells_.has("text")) return read_text("text");  // an empty one
  if (preference) {
    throw BadRow{"the row has 'chosen' and 'rejected', and training on preferences is not supported",
                 "to learn from the chosen answers, set data.columns to {prompt: NAME, response: chosen}, or add them "
                 "to the conversations"};
  }
  for (const std::string_view column : {"input_ids", "messages", "conversations", "codes"}) {
    if (cells_.has(column)) throw BadRow{fmt::format("{} is empty", column), "remove the row"};
  }
  throw BadRow{
      fmt::format("cannot tell what to train on: the row has {}", cells_.names()),
      cells_.is_list("data") ? "if the rows are under 'data', take them out with `jq -c '.data[]'`" : kNameTheColumns};
}

std::optional<Row> RowParser::detect_pair() {
  for (const auto& [prompt, response] : kUsualPairs) {
    if (!cells_.has(prompt) || !cells_.has(response)) continue;
    found_by_ = prompt;
    if (cells_.is_list(prompt) && cells_.is_list(response))
      return read_chat(concatenated(cells_.json(prompt), cells_.json(response)));
    if (prompt == "instruction") return read_alpaca(cells_, response, options_.alpaca);
    for (const std::string_view other : kMorePrompt) {
      if (other == prompt || !cells_.filled(other)) continue;
      throw BadRow{
          fmt::format("beside '{}' and '{}' there is text in '{}', which would be left out", prompt, response, other),
          fmt::format("set data.template.prompt to a text such as '{{{}}} {{{}}}', or {}", other, prompt,
                      kNameTheColumns)};
    }
    return Row{.kind = Row::Kind::kPromptAndResponse, .prompt = cells_.text(prompt), .text = cells_.text(response)};
  }
  return std::nullopt;
}

std::string_view RowParser::first_filled(std::span<const std::string_view> columns) const {
  const auto found = std::ranges::find_if(columns, [&](std::string_view column) { return cells_.filled(column); });
  return found == columns.end() ? "" : *found;
}

Row RowParser::read_text(std::string_view column) {
  return cells_.is_list(column) ? read_codes(column) : Row{.kind = Row::Kind::kText, .text = cells_.text(column)};
}

Row RowParser::read_codes(std::string_view column) {
  return {.kind = Row::Kind::kCodes, .codes = cells_.texts(column)};
}

Row RowParser::read_chat(std::string messages) {
  return {.kind = Row::Kind::kChat,
          .chat = {std::move(messages), cells_.json("tools"), cells_.json("chat_template_kwargs"),
                   cells_.text_or_empty(cells_.filled("system") ? "system" : "system_prompt")}};
}

std::string RowParser::filled_in(const RowTemplate& text) {
  std::string result;
  for (const RowTemplate::Part& part : text.parts) {
    result += part.text;
    if (!part.column.empty()) result += cells_.text(part.column);
  }
  return result;
}

std::string RowParser::usual_response() {
  const auto present = [&](std::string_view column) { return cells_.has(column); };
  if (std::ranges::count_if(kUsualResponses, present) == 1)
    return cells_.text(*std::ranges::find_if(kUsualResponses, present));
  throw BadRow{fmt::format("cannot tell which column is the response: the row has {}", cells_.names()),
               "set data.columns.response"};
}

}  // namespace trireme

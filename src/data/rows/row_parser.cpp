#include "data/rows/row_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/wording.h"
#include "data/chat/chat_format.h"
#include "data/chat/messages.h"
#include "data/files/text_input.h"
#include "data/rows/alpaca.h"
#include "data/rows/column_names.h"
#include "data/rows/id_columns.h"
#include "data/rows/labels.h"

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

// As in TRL, a completion goes on from the very text of its prompt.
bool is_completion(std::string_view prompt, std::string_view response) {
  return column_key(prompt) == "prompt" && column_key(response) == "completion";
}

}  // namespace

RowParser::RowParser(const ReadOptions& options, const EncodingSettings& settings)
    : options_(options),
      settings_(settings),
      prompt_(options.templates.prompt),
      response_(options.templates.response),
      text_(options.templates.text) {
  if (!options.templates.row.empty()) rewriter_.emplace(options.templates.row, /*keeps_digits=*/options.since(2));
}

std::optional<Row> RowParser::parse(std::string_view json) {
  if (!options_.since(2) && json.starts_with('['))
    throw BadRow{"not a JSON object: " + shorten(json), "remove data.version, if the row is a list of messages"};
  if (rewriter_) {
    original_.parse(json);
    original_.remove(options_.ignored.fields);
    // `generate` writes its rows as the template has made them.
    std::optional<std::string> rewritten = is_generated(original_) ? std::string(json) : rewriter_->rewrite(json);
    if (!rewritten) return std::nullopt;
    rewritten_ = std::move(*rewritten);
  }
  cells_.parse(rewriter_ ? rewritten_ : json);
  cells_.remove(options_.ignored.fields);
  traits_ = 0;
  const bool imitates = settings_.use == RowUse::kImitation;
  Row row = !imitates                 ? read_for_objective()
            : is_generated(cells_)    ? read_generated()
            : names_columns(options_) ? read_named()
                                      : detect();
  if (settings_.has_prompts()) {
    row.answer = own_answer(row);
    row.json = rewriter_ ? rewritten_ : json;
  }
  row.found_by = found_by_;
  row.traits = traits_;
  if (imitates && settings_.masked_lm && row.has_responses()) {
    throw BadRow{fmt::format("a masked model learns from text, not from a prompt and a response; the row has {}",
                             cells_.names()),
                 "set data.columns.text to one column, or data.template.text to several, as '{question} {answer}'"};
  }
  if (row.kind != Row::Kind::kIds) row.channels = read_channels(cells_, settings_.channels);
  if (const std::string& column = settings_.class_column.column; imitates && !column.empty())
    row.own_class = cells_.integers(column);
  row.is_undesirable |= imitates && (is_undesirable(cells_, row, "") ||
                                     (rewriter_ && is_undesirable(original_, row, options_.templates.row)));
  if (settings_.refuses_media) refuse_media(rewriter_ ? original_ : cells_);
  row.unread = cells_.unread();
  std::erase(row.unread, row.passed_over);  // which has a note of its own
  return row;
}

bool RowParser::is_undesirable(Cells& cells, const Row& row, std::string_view row_jinja) const {
  if (options_.ignored.extras) return false;
  if (settings_.masked_lm) refuse_class_labels(cells, row_jinja);
  return row.has_responses() && is_labelled_false(cells, row_jinja);
}

Row RowParser::read_named() {
  const Columns& columns = options_.columns;
  if (!columns.ids.empty()) return read_ids(columns.ids);
  if (!columns.messages.empty()) {
    if (!cells_.filled(columns.messages))
      throw BadRow{fmt::format("there is no conversation in '{}'; the row has {}", columns.messages, cells_.names()),
                   "correct the row, or data.columns"};
    return read_chat(json_of(columns.messages));
  }
  if (!columns.text.empty()) return read_text(columns.text);
  if (!text_.parts.empty()) return {.kind = Row::Kind::kText, .text = filled_in(text_)};

  if (cells_.is_list(columns.prompt) && cells_.filled(columns.response))
    return read_chat(columns.prompt, columns.response);
  std::string prompt = prompt_.parts.empty() ? cells_.text(columns.prompt) : filled_in(prompt_);
  std::string response = !response_.parts.empty()   ? filled_in(response_)
                         : columns.response.empty() ? usual_response()
                                                    : cells_.text(columns.response);
  const bool is_laid_out = options_.templates != Templates() || is_completion(columns.prompt, columns.response);
  return make_pair(std::move(prompt), std::move(response), is_chat(is_laid_out));
}

bool RowParser::finds(std::string_view column) {
  found_by_ = column;
  return cells_.filled(column);
}

Row RowParser::detect() {
  if (finds("input_ids")) return read_ids("input_ids");
  if (settings_.masked_lm && finds("text")) return read_text("text");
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
    std::string messages = json_of(column);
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
    if (settings_.masked_lm || column != "tokens" || !std::ranges::all_of(row.codes, is_digits)) return row;
    throw BadRow{"the numbers in 'tokens' could be token ids, or codes to look up in the vocabulary",
                 "set data.columns.ids to tokens if they are ids, or else data.columns.text"};
  }
  if (finds("turns") && cells_.peek("turns").find("input_ids") != std::string::npos) return read_turns(cells_);
  if (!finds("text") && cells_.has("text")) return read_text("text");  // an empty one
  if (preference) {
    throw BadRow{"the row has 'chosen' and 'rejected', which is a preference",
                 "set objective.name to dpo or reward; to learn from the chosen answers alone, set data.columns to "
                 "{prompt: NAME, response: chosen}"};
  }
  for (const std::string_view column : {"input_ids", "messages", "conversations", "codes"}) {
    if (cells_.has(column)) throw BadRow{fmt::format("{} is empty", column), "remove the row"};
  }
  if (cells_.is_list("data"))
    refuse_kind("train on", "if the rows are under 'data', take them out with `jq -c '.data[]'`");
  refuse_kind("train on", kNameTheColumns);
}

std::optional<Row> RowParser::detect_pair() {
  for (const auto& [prompt, response] : kUsualPairs) {
    if (!cells_.has(prompt) || !cells_.has(response)) continue;
    found_by_ = prompt;
    if (cells_.is_list(prompt) && (cells_.is_list(response) || (options_.since(2) && cells_.filled(response))))
      return read_chat(prompt, response);
    if (prompt == "instruction") return read_instruction(cells_.text(response));
    const bool as_chat = is_chat(rewriter_ || is_completion(prompt, response));
    for (const std::string_view other : kMorePrompt) {
      if (other == prompt || !cells_.filled(other) || (as_chat && other.starts_with("system"))) continue;
      throw BadRow{
          fmt::format("beside '{}' and '{}' there is text in '{}', which would be left out", prompt, response, other),
          fmt::format("set data.template.prompt to a text such as '{{{0}}} {{{1}}}', or data.ignore=[{0}], or {2}",
                      other, prompt, kNameTheColumns)};
    }
    std::string question = cells_.text(prompt);
    return make_pair(std::move(question), cells_.text(response), as_chat);
  }
  return std::nullopt;
}

Row RowParser::read_instruction(const std::string& response) {
  const bool as_chat = options_.alpaca == AlpacaStyle::kAuto && is_chat(/*is_laid_out=*/false);
  Row row = read_alpaca(cells_, response, as_chat ? AlpacaStyle::kChat : options_.alpaca);
  if (as_chat) row.has_empty_response = response.empty();
  return row;
}

bool RowParser::is_chat(bool is_laid_out) {
  if (options_.pair_format != PairFormat::kAuto) return options_.pair_format == PairFormat::kChat;
  if (is_laid_out || settings_.masked_lm || !settings_.expects_chats) return false;
  if (!expects_chats_) expects_chats_ = settings_.expects_chats();
  traits_ = *expects_chats_ ? kHasChatPairs : kHasRawPairs;
  return *expects_chats_;
}

void RowParser::check_turn_ends(std::string_view prompt, std::string& response) const {
  const ChatFormat* format = settings_.chat_format ? settings_.chat_format() : nullptr;
  if (format == nullptr || options_.tokenising.special_as_text) return;
  const Tokenizer& tokenizer = settings_.tokenizer();
  for (const int32_t id : format->end_ids()) {
    if (!std::ranges::binary_search(tokenizer.special_ids(), id)) continue;
    const std::string end = tokenizer.token_text(id);
    if (response.ends_with(end)) response.resize(response.size() - end.size());
    if (options_.pair_format != PairFormat::kAuto || prompt.find(end) == std::string_view::npos) continue;
    throw BadRow{fmt::format("the prompt holds {}, so it seems to be in the chat format already", end),
                 "set data.pair_format to raw to take pairs as they are, or to chat to put them through the template"};
  }
}

Row RowParser::make_pair(std::string prompt, std::string response, bool as_chat) {
  if (as_chat) check_turn_ends(prompt, response);
  Row row = as_chat ? read_chat(fmt::format("[{},{}]", message_of("user", prompt), message_of("assistant", response)))
                    : Row{.kind = Row::Kind::kPromptAndResponse};
  // Beside a plain pair, such a column is more often a tag or code than the definitions of tools.
  if (!row.chat.tools.empty() && row.chat.tools.find("name") == std::string::npos) row.chat.tools.clear();
  row.has_empty_prompt = prompt.empty();
  row.has_empty_response = response.empty();
  row.prompt = std::move(prompt);
  row.text = std::move(response);
  return row;
}

std::string_view RowParser::first_filled(std::span<const std::string_view> columns) const {
  const auto found = std::ranges::find_if(columns, [&](std::string_view column) { return cells_.filled(column); });
  return found == columns.end() ? "" : *found;
}

Row RowParser::read_text(std::string_view column) {
  if (cells_.is_list(column)) return read_codes(column);
  return {.kind = Row::Kind::kText, .text = cells_.text(column)};
}

Row RowParser::read_codes(std::string_view column) {
  return {.kind = Row::Kind::kCodes, .codes = cells_.texts(column)};
}

Row RowParser::read_ids(std::string_view column) const {
  Row row = trireme::read_ids(cells_, column, settings_.channels, /*with_borders=*/!options_.ignored.extras);
  // A model that needs these arrays pads with the id 0, which would otherwise pass for events.
  if (!settings_.arrays.empty() && !row.ids.empty() && row.ids.back() == 0)
    throw BadRow{"the row ends in the padding id 0", "give it a padding_mask with 0 there, or remove its padding"};
  return row;
}

Row RowParser::read_chat(std::string_view prompt, std::string_view response) {
  std::string ending = json_of(response);
  if (ending.starts_with('{')) ending = "[" + ending + "]";
  if (!ending.empty() && !ending.starts_with('[')) ending = "[" + message_of("assistant", cells_.text(response)) + "]";
  Row row = read_chat(concatenated(json_of(prompt), ending));
  if (options_.since(2)) row.chat.given = cells_.list_size(prompt);
  return row;
}

std::string RowParser::json_of(std::string_view column) const {
  return options_.since(2) ? cells_.json_as_written(column) : cells_.json(column);
}

Row RowParser::read_chat(std::string messages) {
  // OpenAI's older form has `functions` where the newer has `tools`.
  const bool has_functions = !options_.ignored.extras && !options_.ignored.has("tools") && !cells_.filled("tools") &&
                             cells_.filled("functions");
  return {.kind = Row::Kind::kChat,
          .chat = {.messages = std::move(messages),
                   .tools = json_of(has_functions ? "functions" : "tools"),
                   .variables = json_of("chat_template_kwargs"),
                   .system = cells_.text_or_empty(cells_.filled("system") ? "system" : "system_prompt"),
                   .has_bare_tools = has_functions}};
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
  if (settings_.use == RowUse::kPrompts) return "";
  throw BadRow{fmt::format("cannot tell which column is the response: the row has {}", cells_.names()),
               "set data.columns.response"};
}

}  // namespace trireme

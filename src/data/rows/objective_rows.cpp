// The part of RowParser that reads preferences, labels, prompts and texts to embed.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/json.h"
#include "base/strings.h"
#include "base/wording.h"
#include "data/chat/messages.h"
#include "data/rows/column_names.h"
#include "data/rows/row_parser.h"

namespace trireme {
namespace {

// Columns that hold what a reply is judged by, and are never the text to imitate if there is another.
constexpr std::array<std::string_view, 4> kAnswerColumns = {"answer", "ground_truth", "solution", "target"};
constexpr std::array<std::string_view, 4> kResponseColumns = {"reference", "response", "completion", "output"};

double number_in(Cells& cells, std::string_view column) {
  const std::string text(stripped(cells.text(column)));
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && std::abs(value) < 1e30) return value;
  throw BadRow{fmt::format("'{}' is '{}', which is not a number", column, printable(shorten(text))), "correct the row"};
}

// As TRL finds it: what two texts share at their start, but for a last space.
size_t implicit_prompt_size(std::string_view a, std::string_view b) {
  auto size = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  while (size > 0 && size < a.size() && (static_cast<unsigned char>(a[size]) & 0xc0) == 0x80) --size;
  return size > 0 && a[size - 1] == ' ' ? size - 1 : size;
}

}  // namespace

void RowParser::refuse_kind(std::string_view needed, std::string_view remedy) const {
  const auto has_any = [&](std::span<const std::string_view> columns) { return !first_filled(columns).empty(); };
  const auto is_pair = [&](const auto& pair) { return cells_.has(pair.first) && cells_.has(pair.second); };
  using enum RowUse;
  const auto [use, objective] = cells_.has("chosen") && cells_.has("rejected")
                                    ? std::pair(kPreferences, "dpo or reward")
                                : has_any(kLabelColumns) && has_any(kTextColumns) ? std::pair(kLabels, "classification")
                                : has_any(kChatColumns) || cells_.has("text") || cells_.has("input_ids") ||
                                        std::ranges::any_of(kUsualPairs, is_pair)
                                    ? std::pair(kImitation, "language_model")
                                : has_any(kPromptColumns) ? std::pair(kPrompts, "grpo")
                                                          : std::pair(settings_.use, "");
  throw BadRow{fmt::format("cannot tell what to {}: the row has {}", needed, cells_.names()),
               use == settings_.use || settings_.use == kTexts
                   ? std::string(remedy)
                   : fmt::format("{}; or set objective.name to {}, which takes such rows", remedy, objective)};
}

Row RowParser::read_for_objective() {
  if (settings_.use == RowUse::kPreferences) return read_preference();
  if (settings_.use == RowUse::kLabels) return read_labelled();
  if (settings_.use == RowUse::kTexts) return read_to_embed();
  const Columns& columns = options_.columns;
  if (!columns.ids.empty() || !columns.text.empty() || !text_.parts.empty()) return read_named();
  if (std::optional<Row> row = read_asked("")) return std::move(*row);
  if (finds("input_ids")) return read_ids("input_ids");
  if (finds("text")) return read_text("text");
  refuse_kind("answer", "give it a prompt, or name that column in data.columns.prompt");
}

std::optional<Row> RowParser::read_asked(const std::string& response) {
  const Columns& named = options_.columns;
  if (!prompt_.parts.empty()) return make_pair(filled_in(prompt_), response, is_chat(/*is_laid_out=*/true));
  std::string_view column = !named.prompt.empty() ? named.prompt : named.messages;
  if (column.empty()) found_by_ = column = first_filled(kPromptColumns);
  // Beside a conversation, a prompt that is plain text only repeats part of it.
  if (const std::string_view chat = first_filled(kChatColumns);
      !names_columns(options_) && !chat.empty() && (column.empty() || !cells_.is_list(column)))
    found_by_ = column = chat;
  if (column.empty()) return std::nullopt;

  std::vector<std::string> messages =
      cells_.filled(column) ? split_messages(json_of(column)) : std::vector<std::string>();
  if (!messages.empty()) {
    const std::string own = is_assistants(messages.back()) ? content_of(messages.back()) : "";
    if (is_assistants(messages.back())) messages.pop_back();
    messages.push_back(message_of("assistant", response));
    Row row = read_chat(join_messages(messages));
    row.chat.given = messages.size() - 1;
    row.text = own;
    return row;
  }
  if (cells_.is_list(column))
    throw BadRow{fmt::format("'{}' is a list, but not of messages", column), "give each message a role and a content"};
  if (column == "instruction" && named.prompt.empty()) return read_instruction(response);
  // As in TRL, a plain 'prompt' is the very text that its completions go on from.
  const bool is_laid_out =
      rewriter_ || (column_key(column) == "prompt" && (cells_.has("completion") || cells_.has("chosen")));
  const bool as_chat = is_chat(is_laid_out);
  for (const std::string_view other : {"input", "context", "history", "system", "system_prompt"}) {
    if (!named.prompt.empty() || other == column || !cells_.filled(other) || (as_chat && other.starts_with("system")))
      continue;
    throw BadRow{fmt::format("beside '{}' there is text in '{}', which would be left out", column, other),
                 fmt::format("set data.template.prompt to a text such as '{{{0}}} {{{1}}}', or data.ignore=[{0}]",
                             other, column)};
  }
  return make_pair(cells_.text(column), response, as_chat);
}

bool RowParser::is_generated(const Cells& cells) const {
  return settings_.use == RowUse::kImitation && options_.since(2) && !settings_.masked_lm && cells.has("response") &&
         cells.filled("finish") && is_one_of(cells.peek("finish"), {"eos", "length"});
}

// A reply that is cut short would teach the model to stop there, and one that scored nothing is no example.
Row RowParser::read_generated() {
  const std::string& named = options_.columns.text;
  const std::string response = cells_.text("response");
  std::optional<Row> row = named.empty() && text_.parts.empty() ? read_asked(response) : std::nullopt;
  if (!row && text_.parts.empty() && named.empty() && !cells_.filled("text")) {
    throw BadRow{fmt::format("cannot tell what its 'response' answers: the row has {}", cells_.names()),
                 "set data.columns to {prompt: NAME, response: response}"};
  }
  if (!row)
    row = make_pair(text_.parts.empty() ? cells_.text(named.empty() ? "text" : named) : filled_in(text_), response,
                    /*as_chat=*/false);
  row->is_undesirable = cells_.text("finish") == "length";
  row->is_undesirable |= cells_.filled("score") && number_in(cells_, "score") <= 0;
  return std::move(*row);
}

std::string RowParser::own_answer(const Row& row) {
  if (!response_.parts.empty()) return filled_in(response_);
  for (const std::string_view column :
       {std::string_view(options_.columns.response), first_filled(kAnswerColumns), first_filled(kResponseColumns)}) {
    if (column.empty() || !cells_.filled(column)) continue;
    const std::vector<std::string> messages = split_messages(json_of(column));
    return messages.empty() ? cells_.peek(column) : content_of(messages.back());
  }
  const std::vector<std::string> messages = split_messages(row.chat.messages);
  if (row.kind == Row::Kind::kText) return "";
  return !row.text.empty() || messages.empty() || !is_assistants(messages.back()) ? row.text
                                                                                  : content_of(messages.back());
}

Row RowParser::read_preference() {
  if (!cells_.filled("chosen") || !cells_.filled("rejected")) {
    if (cells_.has("chosen") && cells_.has("rejected"))
      throw BadRow{"'chosen' or 'rejected' is empty", "remove the row"};
    refuse_kind("prefer", "give it 'chosen' and 'rejected'; data.template.row can rename other columns");
  }
  std::vector<std::string> chosen = split_messages(json_of("chosen"));
  std::vector<std::string> rejected = split_messages(json_of("rejected"));
  if (chosen.empty() != rejected.empty())
    throw BadRow{"only one of 'chosen' and 'rejected' is made of messages", "write both in the same way"};

  Row row;
  if (!chosen.empty()) {
    row = read_preferred_chat(std::move(chosen), std::move(rejected));
  } else if (const std::optional<Row> other = read_asked(cells_.text("rejected"))) {
    row = *read_asked(cells_.text("chosen"));
    row.rejected = other->kind == Row::Kind::kChat ? other->chat.messages : other->text;
    if (row.kind == Row::Kind::kChat) row.chat.given = split_messages(row.chat.messages).size() - 1;
  } else {
    const std::string first = cells_.text("chosen");
    const std::string second = cells_.text("rejected");
    const size_t shared = implicit_prompt_size(first, second);
    row = {.kind = Row::Kind::kPromptAndResponse,
           .prompt = first.substr(0, shared),
           .text = first.substr(shared),
           .rejected = second.substr(shared)};
  }
  if (settings_.pooled != EncodingSettings::Pooled::kNone && cells_.filled("margin"))
    row.margin = static_cast<float>(number_in(cells_, "margin"));
  return row;
}

Row RowParser::read_preferred_chat(std::vector<std::string> chosen, std::vector<std::string> rejected) {
  std::vector<std::string> prompt;
  const bool has_own_prompt = chosen.front() == rejected.front() && !is_assistants(chosen.front());
  const std::string_view column = first_filled(kPromptColumns);
  if (!has_own_prompt) {
    // A prompt beside messages is a user's turn, even if it is plain text.
    const std::optional<Row> asked = read_asked("");
    if (!asked) refuse_kind("answer", "give it a prompt, or start 'chosen' and 'rejected' with the same messages");
    prompt = asked->kind == Row::Kind::kChat ? split_messages(asked->chat.messages)
                                             : std::vector<std::string>{message_of("user", asked->prompt), ""};
    prompt.pop_back();
    for (auto* messages : {&chosen, &rejected}) messages->insert(messages->begin(), prompt.begin(), prompt.end());
  } else if (!column.empty()) {
    json_of(column);  // so that it counts as read: it only repeats them
  }
  Row row = read_chat(join_messages(chosen));
  row.rejected = join_messages(rejected);
  const auto shared = static_cast<size_t>(std::ranges::mismatch(chosen, rejected).in1 - chosen.begin());
  row.chat.given = has_own_prompt ? std::min({shared, chosen.size() - 1, rejected.size() - 1}) : prompt.size();
  return row;
}

Row RowParser::read_whole_text(std::string_view purpose) {
  if (names_columns(options_)) return read_named();
  if (cells_.filled("text_pair"))
    throw BadRow{"'text_pair' would be left out",
                 "join the two, as with data.template.text='{text} [SEP] {text_pair}'"};
  if (const std::string_view text = first_filled(kTextColumns); !text.empty()) return read_text(found_by_ = text);
  if (const std::string_view chat = first_filled(kChatColumns); !chat.empty())
    return read_chat(json_of(found_by_ = chat));
  if (finds("input_ids")) return read_ids("input_ids");
  // An encoder gives even an empty text a vector.
  for (const std::string_view column : kTextColumns) {
    if (!cells_.has(column) || settings_.use != RowUse::kTexts) continue;
    found_by_ = column;
    return {.kind = Row::Kind::kText};
  }
  if (cells_.has("text")) throw BadRow{"the text is empty", "remove the row"};
  refuse_kind(purpose, "give it a 'text', or set data.columns.text or data.template.text");
}

Row RowParser::read_to_embed() {
  Row row = read_whole_text("embed");
  const auto* usual = std::ranges::find_if(kIdColumns, [&](std::string_view name) { return cells_.has(name); });
  const std::string_view id =
      !settings_.id_column.empty() || usual == kIdColumns.end() ? std::string_view(settings_.id_column) : *usual;
  if (id.empty()) return row;
  if (cells_.has(id) && !cells_.filled(id))
    throw BadRow{fmt::format("its '{}' is empty", id), "give each row one number or one text"};
  if (!cells_.filled(id))
    throw BadRow{fmt::format("the row has no '{}' to go with its vector; it has {}", id, cells_.names()),
                 "give each row one, or name another column with --id"};
  row.json = fmt::format("{{{}:{}}}", json_string(id), cells_.json(id));
  return row;
}

Row RowParser::read_labelled() {
  const std::string_view label = !options_.columns.label.empty() ? options_.columns.label : first_filled(kLabelColumns);
  const auto is_empty_list = [&](std::string_view column) {
    return cells_.is_list(column) && cells_.list_size(column) == 0;
  };
  const bool has_no_labels = label.empty() ? std::ranges::any_of(kLabelColumns, is_empty_list) : is_empty_list(label);
  if (label.empty() && !has_no_labels) {
    if (std::ranges::any_of(kLabelColumns, [&](std::string_view column) { return cells_.has(column); }))
      throw BadRow{"the label is empty", "label the row, or remove it"};
    refuse_kind("predict", "give it a 'label', or name that column in data.columns.label");
  }
  Row row = read_whole_text("classify");
  if (has_no_labels) {
    row.label.is_list = true;
    return row;
  }
  // A table stores a list as text.
  const std::string written = cells_.has(label) ? std::string(stripped(cells_.peek(label))) : "";
  row.label.is_list = cells_.is_list(label) || (written.starts_with('[') && written.ends_with(']'));
  row.label.items = row.label.is_list ? cells_.texts(label) : std::vector<std::string>(1, cells_.text(label));
  return row;
}

}  // namespace trireme

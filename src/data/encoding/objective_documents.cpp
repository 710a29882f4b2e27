// The part of RowEncoder that tokenises preferences, texts to classify and prompts.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/json.h"
#include "data/chat/chat_format.h"
#include "data/chat/messages.h"
#include "data/encoding/row_encoder.h"
#include "data/encoding/token_ids.h"

namespace trireme {
namespace {

std::vector<int32_t> opened(const Framing& framing, std::string_view text) {
  std::vector<int32_t> ids = framing.ids_of(text);
  const std::span<const int32_t> opening = framing.opening(ids);
  ids.insert(ids.begin(), opening.begin(), opening.end());
  return ids;
}

bool hides_tokens(const Row& row) {
  return row.labels && !std::ranges::equal(row.ids, *row.labels,
                                           [](int64_t id, int64_t label) { return label == kNoTarget || label == id; });
}

size_t shared_start(const std::vector<int32_t>& a, const std::vector<int32_t>& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

Document RowEncoder::for_objective(const Row& row) const {
  Document document;
  if (settings_.use == RowUse::kPreferences) {
    document = from_preference(row);
    if (settings_.keeps_prompts) document.extra = prompt_of(row).words();
  } else if (settings_.use == RowUse::kLabels) {
    document.ids = whole_text(row, document);
    document.extra = settings_.labels.words(row.label);
  } else if (settings_.use == RowUse::kTexts) {
    document.ids = whole_text(row, document);
    document.extra = Prompt{.row = row.json}.words();
    if (settings_.masked_lm && hides_tokens(row))
      throw BadRow{"the row is masked for training, so its vector would not be the text's",
                   "give the rows as they are before masking"};
  } else {
    const Prompt prompt = prompt_of(row);
    document = {.ids = prompt.ids, .extra = prompt.words(), .traits = prompt.is_chat ? kHasChats : 0U};
  }
  document.has_answers = true;
  document.traits |= row.traits;
  // A scorer is given all of a prompt's row.
  if (settings_.use != RowUse::kPrompts)
    document.unread.insert(document.unread.end(), row.unread.begin(), row.unread.end());
  document.used_tokenizer = row.kind != Row::Kind::kIds;
  if (!document.used_tokenizer) return document;
  for (const auto* ids : {&document.ids, &document.rejected})
    check_ids(*ids, settings_.tokenizer(), settings_.vocabulary);
  return document;
}

std::vector<int32_t> RowEncoder::whole_text(const Row& row, Document& document) const {
  if (row.kind == Row::Kind::kIds) {
    Document read = from_ids(row);
    document.channels = std::move(read.channels);
    return std::move(read.ids);
  }
  if (row.kind == Row::Kind::kChat) {
    ChatSample sample = chat_format().encode(row.chat, options_);
    document.traits |= sample.traits | kHasChats;
    document.unread = std::move(sample.unread);
    document.template_drops = std::move(sample.template_drops);
    return std::move(sample.ids);
  }
  if (row.kind == Row::Kind::kCodes) throw BadRow{"the text is a list", "join it into one text"};
  const Tokenizer& tokenizer = settings_.tokenizer();
  std::vector<int32_t> ids = opened(framing_, row.prompt + row.text);
  if (settings_.use == RowUse::kPreferences && !settings_.masked_lm) {
    if (const std::optional<int32_t> eos = framing_.closing(ids)) ids.push_back(*eos);
  } else if (!ends_with(ids, tokenizer.suffix())) {
    ids.insert(ids.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
  }
  if (starts_with(ids, tokenizer.prefix())) document.opening = tokenizer.prefix();
  if (ends_with(ids, tokenizer.suffix())) document.closing = tokenizer.suffix();
  return ids;
}

// As in TRL, each answer is tokenised with its prompt, and starts where either whole first differs from the prompt
// alone.
Document RowEncoder::from_preference(const Row& row) const {
  Document document;
  Row other = row;
  (row.kind == Row::Kind::kChat ? other.chat.messages : other.text) = row.rejected;
  document.rejected = whole_text(other, document);
  document.ids = whole_text(row, document);
  if (settings_.pooled != EncodingSettings::Pooled::kNone) {
    if (row.margin != 0) document.extra = {std::bit_cast<int32_t>(row.margin)};
    return document;
  }
  const std::vector<int32_t> prompt = row.kind == Row::Kind::kChat ? prompt_of(row).ids : opened(framing_, row.prompt);
  document.shared =
      std::max<size_t>(1, std::min(shared_start(prompt, document.ids), shared_start(prompt, document.rejected)));
  if (document.shared >= std::min(document.ids.size(), document.rejected.size()))
    throw BadRow{"an answer has no tokens after its prompt", "remove the row"};
  return document;
}

Prompt RowEncoder::prompt_of(const Row& row) const {
  Prompt prompt{.is_chat = row.kind == Row::Kind::kChat, .answer = row.answer, .row = row.json};
  if (prompt.is_chat) {
    std::vector<std::string> messages = split_messages(row.chat.messages);
    if (messages.empty()) throw BadRow{"the conversation is not a list of messages", "give each a role and a content"};
    messages.resize(row.chat.given > 0 ? row.chat.given : messages.size() - (is_assistants(messages.back()) ? 1 : 0));
    if (messages.empty()) throw BadRow{"the conversation asks nothing", "start it with a user's message"};
    ChatRow asked = row.chat;
    asked.messages = join_messages(messages);
    asked.given = 0;
    if (asked.variables.empty() && !settings_.thinks) asked.variables = R"({"enable_thinking": false})";
    if (asked.tools.empty()) asked.tools = settings_.tools;
    if (asked.system.empty() && messages.front().find(R"(:"system")") == std::string::npos)
      asked.system = settings_.system;
    // A row that is written again must say what it was asked with.
    const auto record = [&](std::string_view column, const std::string& json) {
      if (prompt.row.starts_with('{') && prompt.row.rfind('}') != std::string::npos)
        prompt.row.insert(prompt.row.rfind('}'), fmt::format(R"(,"{}":{})", column, json));
    };
    if (asked.system != row.chat.system) record("system", json_string(asked.system));
    if (asked.tools != row.chat.tools) record("tools", asked.tools);
    prompt.ids = chat_format().encode_prompt(asked);
    prompt.question = content_of(messages.back());
  } else if (row.kind == Row::Kind::kIds) {
    const Document document = from_ids(row);
    const auto is_target = [](int32_t label) { return label != kNoTarget; };
    const auto given = std::ranges::find_if(document.labels, is_target) - document.labels.begin();
    prompt.ids.assign(document.ids.begin(), document.has_answers ? document.ids.begin() + given : document.ids.end());
  } else if (row.kind == Row::Kind::kPromptAndResponse || (row.kind == Row::Kind::kText && !settings_.keeps_prompts)) {
    prompt.question = row.kind == Row::Kind::kText ? row.text : row.prompt;
    prompt.ids = opened(framing_, prompt.question);
  } else {
    throw BadRow{"the row has no prompt for the model to answer", "give prompts and responses, or remove eval.score"};
  }
  if (prompt.ids.empty()) throw BadRow{"the prompt is empty", "remove the row"};
  return prompt;
}

}  // namespace trireme

#include "data/encoding/row_encoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "data/chat/chat_format.h"
#include "data/encoding/token_ids.h"

namespace trireme {
namespace {

using Ids = std::vector<int32_t>;

constexpr const char* kUseTheTokenizer =
    "tokenise with this model's tokenizer; in labels, -100 marks a token that is not a target";

Ids checked(const std::vector<int64_t>& values, std::string_view column, int64_t size, const char* remedy,
            int64_t least = 0) {
  Ids narrow;
  narrow.reserve(values.size());
  for (const int64_t value : values) {
    if ((value < least || value >= size) && !(column == "labels" && value == kNoTarget))
      throw BadRow{fmt::format("{}[{}] is {}, but the model's ids run from {} to {}", column, narrow.size(), value,
                               least, size - 1),
                   remedy};
    narrow.push_back(static_cast<int32_t>(value));
  }
  return narrow;
}

int32_t id_of_code(const Tokenizer& tokenizer, const std::string& code) {
  std::optional<int32_t> id = tokenizer.token_id(code);
  if (!id && tokenizer.unknown() != tokenizer.eos()) id = tokenizer.unknown();
  if (id) return *id;
  throw BadRow{fmt::format("the code '{}' is not in the vocabulary", shorten(code)),
               "add it, or an [UNK] token to stand for all such codes"};
}

// These three keep the channels as long as the ids, and leave the labels to the caller.
void insert(Document& document, int64_t at, std::span<const int32_t> ids) {
  document.ids.insert(document.ids.begin() + at, ids.begin(), ids.end());
  for (Ids& channel : document.channels) channel.insert(channel.begin() + at, ids.size(), 0);
}

void append(Document& document, std::span<const int32_t> ids) { insert(document, std::ssize(document.ids), ids); }

void erase(Document& document, int64_t at, int64_t count) {
  document.ids.erase(document.ids.begin() + at, document.ids.begin() + at + count);
  for (Ids& channel : document.channels) channel.erase(channel.begin() + at, channel.begin() + at + count);
}

// Gives a label to each id that has none yet; those before `first_target` are not targets.
void label_rest(Document& document, size_t first_target) {
  for (size_t i = document.labels.size(); i < document.ids.size(); ++i)
    document.labels.push_back(i < first_target ? kNoTarget : document.ids[i]);
}

}  // namespace

Document RowEncoder::encode(const Row& row, const DocumentPart& piece) const {
  using enum Row::Kind;
  if (settings_.use != RowUse::kImitation) return for_objective(row);
  Document document = row.kind == kIds                 ? from_ids(row)
                      : row.kind == kPromptAndResponse ? from_pair(row)
                      : row.kind == kTurns             ? from_turns(row)
                      : row.kind == kChat              ? from_chat(row)
                                                       : from_words(row, piece);
  document.has_answers |= row.has_responses();
  document.traits |= row.traits;
  document.unread.insert(document.unread.end(), row.unread.begin(), row.unread.end());
  if (settings_.keeps_prompts) document.extra = prompt_of(row).words();
  if (const ChannelSpec& classes = settings_.class_column; !classes.column.empty()) {
    if (row.own_class.size() != 1 || row.own_class[0] < 0 || row.own_class[0] >= classes.size) {
      throw BadRow{fmt::format("{} is {}", classes.column, shorten(fmt::format("{}", fmt::join(row.own_class, ", ")))),
                   fmt::format("give one number from 0 to {}", classes.size - 1)};
    }
    document.extra = {static_cast<int32_t>(row.own_class[0])};
  }
  // A life's first tokens describe the person, so a part of it cannot stand alone.
  document.has_answers |= !settings_.arrays.empty();
  if (row.has_responses()) targets_.choose_turns(document);
  targets_.exclude_tokens(document);
  // Nothing comes before a causal sample's first token. Labels that a row brings stay as they are.
  const bool starts_sample = piece.first && options_.join_rows == 0 && document.prediction == Prediction::kNext;
  if (starts_sample && !row.labels && !document.labels.empty()) document.labels.front() = kNoTarget;

  if (options_.cut_end != CutEnd::kNone) document.end_if_cut = framing_.eos();
  if (document.end_if_cut) check_ids(std::span(&*document.end_if_cut, 1), settings_.tokenizer(), settings_.vocabulary);
  document.used_tokenizer = row.kind != kIds;
  if (!document.used_tokenizer) return document;
  for (const std::span<const int32_t> ids :
       {std::span<const int32_t>(document.ids), document.opening, document.closing})
    check_ids(ids, settings_.tokenizer(), settings_.vocabulary);
  return document;
}

Document RowEncoder::from_ids(const Row& row) const {
  if (row.ids.empty() && !options_.drop_empty) throw BadRow{"input_ids is empty", "remove the row"};
  Document document{.ids = checked(row.ids, "input_ids", settings_.vocabulary, kUseTheTokenizer),
                    .has_empty_part = row.ids.empty()};
  take_channels(row, document);
  if (row.labels) {
    document.labels = checked(*row.labels, "labels", settings_.vocabulary, kUseTheTokenizer);
    if (settings_.masked_lm) document.prediction = Prediction::kInPlace;
  } else {
    label_all(document);
  }
  for (size_t i = 0; i < row.excluded.size(); ++i) {
    if (row.excluded[i]) document.labels[i] = kNoTarget;
  }
  // A token that is not learnt is part of a prompt if a target follows it, and otherwise padding.
  bool after_prompt = false;
  for (size_t i = 1; i < document.ids.size(); ++i) {
    if (!row.segments.empty() && row.segments[i] != row.segments[i - 1]) {
      document.borders.push_back(i);
      after_prompt = false;
    } else if (document.labels[i] == kNoTarget) {
      after_prompt = true;
    } else if (after_prompt && !settings_.masked_lm) {
      document.has_answers = true;
    }
  }
  return document;
}

Document RowEncoder::from_words(const Row& row, const DocumentPart& piece) const {
  Document document;
  Ids& ids = document.ids;
  if (row.kind == Row::Kind::kCodes) {
    const Tokenizer& tokenizer = settings_.tokenizer();
    for (const std::string& code : row.codes) ids.push_back(id_of_code(tokenizer, code));
  } else {
    ids = framing_.ids_of(row.text);
    const size_t repeated =
        piece.context > 0 ? framing_.ids_of(std::string_view(row.text).substr(0, piece.context)).size() : 0;
    ids.erase(ids.begin(), ids.begin() + static_cast<ptrdiff_t>(std::min(repeated, ids.size())));
  }
  document.has_empty_part = ids.empty() && piece.first && piece.last;
  count_unknown(document);
  take_channels(row, document);
  if (settings_.masked_lm) {
    frame_each_sample(document, piece);
  } else {
    frame_document(document, piece);
  }
  label_all(document);
  return document;
}

Document RowEncoder::from_pair(const Row& row) const {
  Document document{.ids = framing_.ids_of(row.prompt)};
  const std::span<const int32_t> opening = framing_.opening(document.ids);
  insert(document, 0, opening);
  append(document, framing_.after_text());
  const size_t prompt = document.ids.size();
  if (options_.tokenising.pair_tokens == PairTokens::kTogether) {
    document.ids = framing_.ids_of(row.prompt + row.text);
    insert(document, 0, opening);
  } else if (options_.tokenising.pair_tokens == PairTokens::kContinued && !row.prompt.empty()) {
    append(document, framing_.ids_of_continuation(row.text));
  } else {
    append(document, framing_.ids_of(row.text));
  }
  append(document, framing_.after_text());
  document.has_empty_part = prompt == 0 || document.ids.size() <= prompt;
  count_unknown(document);
  take_channels(row, document);
  end_response(document, prompt);
  return document;
}

Document RowEncoder::from_turns(const Row& row) const {
  Document document;
  size_t response = 0;
  for (const Row::Turn& turn : row.turns) {
    append(document, checked(turn.prompt, "a turn's input_ids", settings_.vocabulary, kUseTheTokenizer));
    response = document.ids.size();
    append(document, checked(turn.response, "a turn's labels", settings_.vocabulary, "give only the response's ids"));
    label_rest(document, response);
    document.has_empty_part |= turn.prompt.empty() || turn.response.empty();
  }
  take_channels(row, document);
  end_response(document, response);
  return document;
}

const ChatFormat& RowEncoder::chat_format() const {
  const ChatFormat* format = settings_.chat_format ? settings_.chat_format() : nullptr;
  if (format == nullptr) {
    throw BadRow{
        "the row is a conversation, and the model has no chat template",
        "set data.chat_template to a name such as chatml, a Jinja file, or the folder of a model that has one"};
  }
  return *format;
}

Document RowEncoder::from_chat(const Row& row) const {
  ChatSample sample = chat_format().encode(row.chat, options_);
  Document document{.ids = std::move(sample.ids),
                    .labels = std::move(sample.labels),
                    .unread = std::move(sample.unread),
                    .template_drops = std::move(sample.template_drops),
                    .traits = sample.traits | kHasChats,
                    .has_empty_part = sample.has_empty_turn || row.has_empty_prompt || row.has_empty_response};
  take_channels(row, document);
  if (options_.tokenising.chat_turns == ChatTurns::kPairs) end_response(document, 0);
  return document;
}

void RowEncoder::frame_document(Document& document, const DocumentPart& piece) const {
  const auto opened = piece.first ? framing_.opening(document.ids) : std::span<const int32_t>();
  insert(document, 0, opened);
  if (!piece.last) return;
  append(document, framing_.after_text());
  if (const std::optional<int32_t> eos = framing_.closing(std::span(document.ids).subspan(opened.size())))
    append(document, std::span(&*eos, 1));
}

// A row that spells out its [CLS] or [SEP] does not get a second. Rows that are joined keep theirs where they fall.
void RowEncoder::frame_each_sample(Document& document, const DocumentPart& piece) const {
  const std::span<const int32_t> opening = settings_.tokenizer().prefix();
  const std::span<const int32_t> closing = settings_.tokenizer().suffix();
  if (!options_.tokenising.always_adds_special) {
    if (piece.first && starts_with(document.ids, opening)) erase(document, 0, std::ssize(opening));
    if (piece.last && ends_with(document.ids, closing))
      erase(document, std::ssize(document.ids) - std::ssize(closing), std::ssize(closing));
  }
  if (options_.join_rows == 0) {
    document.opening = opening;
    document.closing = closing;
    return;
  }
  if (piece.first) insert(document, 0, opening);
  if (piece.last) append(document, closing);
}

// `response` is where the last one starts.
void RowEncoder::end_response(Document& document, size_t response) const {
  const std::span<const int32_t> ids = std::span(document.ids).subspan(std::min(response, document.ids.size()));
  if (const std::optional<int32_t> eos = framing_.closing(ids)) append(document, std::span(&*eos, 1));
  label_rest(document, response);
}

void RowEncoder::take_channels(const Row& row, Document& document) const {
  const size_t length = document.ids.size();
  for (size_t c = 0; c < settings_.channels.size(); ++c) {
    const ChannelSpec& spec = settings_.channels[c];
    const char* remedy =
        settings_.arrays.empty() ? "correct the row, or the channel's size in model.channels" : "correct the row";
    Ids values = checked(row.channels[c], spec.column, spec.size, remedy, spec.least);
    if (values.size() == 1) values.resize(length, values.front());
    if (values.size() != length) {
      throw BadRow{fmt::format("there are {} but {} entries in {}", count_of(static_cast<int64_t>(length), "token"),
                               values.size(), spec.column),
                   "give one for each token, or one for the whole row"};
    }
    document.channels.push_back(std::move(values));
  }
}

void RowEncoder::label_all(Document& document) const {
  document.labels = document.ids;
  if (!settings_.masked_lm) return;
  document.prediction = Prediction::kDrawn;
  std::ranges::replace_if(
      document.labels, [&](int32_t id) { return std::ranges::binary_search(settings_.special_ids, id); }, kNoTarget);
}

// Some tokenizers use one token as the unknown one and as EOS.
void RowEncoder::count_unknown(Document& document) const {
  const Tokenizer& tokenizer = settings_.tokenizer();
  const std::optional<int32_t> unknown = tokenizer.unknown();
  if (unknown && unknown != tokenizer.eos()) document.unknown = std::ranges::count(document.ids, *unknown);
}

}  // namespace trireme

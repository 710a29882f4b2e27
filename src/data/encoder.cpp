#include "data/encoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "data/chat_format.h"

namespace trireme {
namespace {

bool starts_with(std::span<const int32_t> ids, std::span<const int32_t> start) {
  return ids.size() >= start.size() && std::ranges::equal(ids.first(start.size()), start);
}

bool ends_with(std::span<const int32_t> ids, std::span<const int32_t> end) {
  return ids.size() >= end.size() && std::ranges::equal(ids.last(end.size()), end);
}

std::vector<int32_t> ids_of(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int32_t> ids;
  try {
    tokenizer.encode(text, ids);
  } catch (const InputError& error) {
    throw BadRow{error.what(), error.remedy()};
  }
  return ids;
}

std::vector<int32_t> checked(const std::vector<int64_t>& values, std::string_view column, int64_t size,
                             const char* remedy) {
  std::vector<int32_t> narrow;
  narrow.reserve(values.size());
  for (const int64_t value : values) {
    if ((value < 0 || value >= size) && !(column == "labels" && value == kNoTarget))
      throw BadRow{
          fmt::format("{}[{}] is {}, but the model's ids run from 0 to {}", column, narrow.size(), value, size - 1),
          remedy};
    narrow.push_back(static_cast<int32_t>(value));
  }
  return narrow;
}

class RowEncoder {
 public:
  RowEncoder(const Row& row, const DocumentPart& piece, const EncodingSettings& settings)
      : row_(row), piece_(piece), settings_(settings) {}

  Document encode() {
    if (row_.kind == Row::Kind::kIds) {
      take_ids();
    } else {
      const Tokenizer& tokenizer = settings_.tokenizer();
      if (row_.kind == Row::Kind::kChat) {
        encode_chat();
      } else {
        encode_words(tokenizer);
      }
      document_.used_tokenizer = true;
      for (const std::span<const int32_t> ids :
           {std::span<const int32_t>(document_.ids), document_.opening, document_.closing})
        check_ids(ids, tokenizer, settings_.vocabulary);
    }
    return std::move(document_);
  }

 private:
  void take_ids() {
    constexpr const char* kRemedy =
        "tokenise with this model's tokenizer; in labels, -100 marks a token that is not a target";
    if (row_.ids.empty()) throw BadRow{"input_ids is empty", "remove the row"};
    document_.ids = checked(row_.ids, "input_ids", settings_.vocabulary, kRemedy);
    take_channels();
    if (row_.labels) {
      document_.labels = checked(*row_.labels, "labels", settings_.vocabulary, kRemedy);
      if (settings_.masked_lm) document_.prediction = Prediction::kInPlace;
    } else {
      label_from(0);
    }
    for (size_t i = 0; i < row_.excluded.size(); ++i) {
      if (row_.excluded[i]) document_.labels[i] = kNoTarget;
    }
  }

  void encode_chat() {
    const ChatFormat* format = settings_.chat_format ? settings_.chat_format() : nullptr;
    if (format == nullptr) {
      throw BadRow{"the row is a conversation, and the model has no chat template",
                   "set data.chat_template to a Jinja file, or to the folder of a model that has one"};
    }
    ChatSample sample = format->encode(row_.chat);
    document_ = {.ids = std::move(sample.ids), .labels = std::move(sample.labels), .traits = sample.traits | kHasChats};
    take_channels();
  }

  void encode_words(const Tokenizer& tokenizer) {
    std::vector<int32_t>& ids = document_.ids;
    size_t first_target = 0;
    if (row_.kind == Row::Kind::kCodes) {
      for (const std::string& code : row_.codes) ids.push_back(id_of_code(tokenizer, code));
    } else if (row_.kind == Row::Kind::kText) {
      ids = ids_of(tokenizer, row_.text);
      const size_t repeated =
          piece_.context > 0 ? ids_of(tokenizer, std::string_view(row_.text).substr(0, piece_.context)).size() : 0;
      ids.erase(ids.begin(), ids.begin() + static_cast<ptrdiff_t>(std::min(repeated, ids.size())));
    } else {
      ids = encode_start(tokenizer, row_.prompt);
      first_target = ids.size();
      const std::vector<int32_t> response = ids_of(tokenizer, row_.text);
      ids.insert(ids.end(), response.begin(), response.end());
    }
    // Some tokenizers use one token as the unknown one and as EOS.
    const std::optional<int32_t> unknown = tokenizer.unknown();
    if (unknown && unknown != tokenizer.eos()) document_.unknown = std::ranges::count(ids, *unknown);
    take_channels();

    if (settings_.masked_lm) {
      frame_each_sample(tokenizer);
    } else {
      frame_document(tokenizer);
    }
    label_from(first_target);
  }

  static int32_t id_of_code(const Tokenizer& tokenizer, const std::string& code) {
    std::optional<int32_t> id = tokenizer.token_id(code);
    if (!id && tokenizer.unknown() != tokenizer.eos()) id = tokenizer.unknown();
    if (id) return *id;
    throw BadRow{fmt::format("the code '{}' is not in the vocabulary", shorten(code)),
                 "add it, or an [UNK] token to stand for all such codes"};
  }

  void take_channels() {
    const size_t length = document_.ids.size();
    for (size_t c = 0; c < settings_.channels.size(); ++c) {
      const ChannelSpec& spec = settings_.channels[c];
      std::vector<int32_t> values =
          checked(row_.channels[c], spec.column, spec.size, "correct the row, or the channel's size in model.channels");
      if (values.size() == 1) values.resize(length, values.front());
      if (values.size() != length) {
        throw BadRow{fmt::format("there are {} but {} entries in {}", count_of(static_cast<int64_t>(length), "token"),
                                 values.size(), spec.column),
                     "give one for each token, or one for the whole row"};
      }
      document_.channels.push_back(std::move(values));
    }
  }

  // Text that was rendered from a chat template already starts with BOS.
  void frame_document(const Tokenizer& tokenizer) {
    if (piece_.first && !starts_with(document_.ids, tokenizer.prefix())) insert(0, tokenizer.prefix());
    if (!piece_.last) return;
    std::optional<int32_t> eos = tokenizer.eos() ? tokenizer.eos() : settings_.model_eos;
    if (!eos) eos = tokenizer.sep();
    if (!eos) throw BadRow{"there is no EOS token to end the sample with", "set eos_token in tokenizer_config.json"};
    insert(std::ssize(document_.ids), std::span(&*eos, 1));
  }

  // A row that spells out its [CLS] or [SEP] does not get a second.
  void frame_each_sample(const Tokenizer& tokenizer) {
    document_.opening = tokenizer.prefix();
    document_.closing = tokenizer.suffix();
    if (piece_.first && starts_with(document_.ids, document_.opening)) erase(0, std::ssize(document_.opening));
    if (piece_.last && ends_with(document_.ids, document_.closing))
      erase(std::ssize(document_.ids) - std::ssize(document_.closing), std::ssize(document_.closing));
  }

  void insert(int64_t at, std::span<const int32_t> ids) {
    document_.ids.insert(document_.ids.begin() + at, ids.begin(), ids.end());
    for (std::vector<int32_t>& channel : document_.channels) channel.insert(channel.begin() + at, ids.size(), 0);
  }

  void erase(int64_t at, int64_t count) {
    document_.ids.erase(document_.ids.begin() + at, document_.ids.begin() + at + count);
    for (std::vector<int32_t>& channel : document_.channels)
      channel.erase(channel.begin() + at, channel.begin() + at + count);
  }

  // A causal sample's first token is never a target, since nothing comes before it.
  void label_from(size_t first_target) {
    std::vector<int32_t>& labels = document_.labels = document_.ids;
    if (!settings_.masked_lm) {
      std::fill_n(labels.begin(), std::min(labels.size(), std::max<size_t>(first_target, piece_.first ? 1 : 0)),
                  kNoTarget);
      return;
    }
    document_.prediction = Prediction::kDrawn;
    std::ranges::replace_if(
        labels, [&](int32_t id) { return std::ranges::binary_search(settings_.special_ids, id); }, kNoTarget);
  }

  const Row& row_;
  const DocumentPart& piece_;
  const EncodingSettings& settings_;
  Document document_;
};

}  // namespace

Document encode_row(const Row& row, const DocumentPart& piece, const EncodingSettings& settings) {
  return RowEncoder(row, piece, settings).encode();
}

bool may_cut(const Tokenizer& tokenizer, std::string_view text, size_t at) {
  try {
    return starts_with(ids_of(tokenizer, text), ids_of(tokenizer, text.substr(0, at)));
  } catch (const BadRow&) {
    return true;  // the piece will be refused, with its line
  }
}

std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<int32_t> ids = ids_of(tokenizer, text);
  if (!starts_with(ids, tokenizer.prefix()))
    ids.insert(ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
  return ids;
}

void check_ids(std::span<const int32_t> ids, const Tokenizer& tokenizer, int64_t vocabulary) {
  for (const int32_t id : ids) {
    if (id < vocabulary) continue;
    throw BadRow{fmt::format("the token '{}' has id {}, but the model's embedding has {} rows",
                             tokenizer.token_text(id), id, vocabulary),
                 "use the model's own tokenizer, or list the token in model.added_tokens"};
  }
}

}  // namespace trireme

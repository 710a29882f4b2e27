#include <array>

#include "base/error.h"
#include "data/chat/chat_format.h"
#include "data/rows/alpaca.h"
#include "data/rows/row_parser.h"
#include "data/sample.h"
#include "fuzz/targets.h"
#include "text/utf8.h"

namespace trireme::fuzz {
namespace {

void check_chat(const ChatFormat& format, const Tokenizer& tokenizer, const Row& row, const ReadOptions& options) {
  const ChatSample sample = format.encode(row.chat, options);
  expect(sample.labels.size() == sample.ids.size(), "each id has a label");
  for (size_t i = 0; i < sample.ids.size(); ++i) {
    expect(sample.ids[i] >= 0 && sample.ids[i] < tokenizer.size(), "an id is below the vocabulary's size");
    expect(sample.labels[i] == sample.ids[i] || sample.labels[i] == kNoTarget, "a target is its own token");
  }
}

}  // namespace

void samples(const Input& input) {
  static const fs::path golden = GOLDEN_FOLDER;
  static const Tokenizer tokenizer = Tokenizer::load(golden / "tokenizers/byte_fallback");
  const auto format_of = [](const char* file) {
    return ChatFormat(ChatSource::read(golden / "chat" / file), tokenizer, {}, std::chrono::year(2024) / 7 / 26);
  };
  static const std::array formats = {format_of("roles.jinja"), format_of("reasoning.jinja"), format_of("marked.jinja")};

  const std::string json = input["row"];
  if (!utf8::is_valid(json)) return;  // no file's reader passes it on
  const ChatFormat& format = formats.at(json.size() % formats.size());
  const ReadOptions options;
  for (const RowUse use :
       {RowUse::kImitation, RowUse::kPreferences, RowUse::kLabels, RowUse::kPrompts, RowUse::kTexts}) {
    const EncodingSettings settings{.vocabulary = tokenizer.size(),
                                    .max_length = 512,
                                    .tokenizer = []() -> const Tokenizer& { return tokenizer; },
                                    .chat_format = [&] { return &format; },
                                    .expects_chats = [&] { return json.size() % 2 == 0; },
                                    .use = use};
    try {
      const std::optional<Row> row = RowParser(options, settings).parse(json);
      if (!row || row->kind != Row::Kind::kChat) continue;
      use == RowUse::kPrompts ? void(format.encode_prompt(row->chat)) : check_chat(format, tokenizer, *row, options);
    } catch (const BadRow& refusal) {
      expect(!refusal.problem.empty() && !refusal.remedy.empty(), "a refusal has a problem and a remedy");
    } catch (const AlpacaFound&) {  // the reader starts again
    }
  }
}

}  // namespace trireme::fuzz

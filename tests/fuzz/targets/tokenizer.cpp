#include "text/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "fuzz/targets.h"
#include "text/utf8.h"

namespace trireme::fuzz {
namespace {

void check_ids(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  for (const int32_t id : ids) expect(id >= 0 && id < tokenizer.size(), "an id is below the vocabulary's size");
}

void check_encoding(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<int32_t> ids;
  tokenizer.encode(text, ids);
  check_ids(tokenizer, ids);

  std::vector<int32_t> again;
  std::vector<TextSpan> spans;
  tokenizer.encode(text, again, spans);
  expect(again == ids && spans.size() == ids.size(), "asking for spans changes no id");
  for (const TextSpan& span : spans) {
    expect(span.begin <= span.end && span.end <= text.size(), "a span lies in the text");
  }
  expect(std::ranges::is_sorted(spans, {}, &TextSpan::begin), "spans never go backwards");
  expect(utf8::is_valid(tokenizer.decode(ids)), "decoding gives UTF-8");
}

// A model may put out any id.
void check_decoding(const Tokenizer& tokenizer, const std::string& text) {
  StreamDecoder decoder(tokenizer);
  int64_t id = 0;
  for (const unsigned char byte : text) {
    id = (id * 31 + byte) % (int64_t{tokenizer.size()} + 1);
    expect(utf8::is_valid(decoder.push(static_cast<int32_t>(id))), "a stream is decoded in whole characters");
  }
  decoder.finish();
}

}  // namespace

void tokenizer(const Input& input) {
  TokenizerSource source{.path = "tokenizer"};
  for (const std::string& name : tokenizer_file_names()) {
    if (const auto contents = input.find(name)) source.files.push_back({name, *contents});
  }
  if (const auto added = input.find("added")) source.added_tokens.push_back(*added);

  const Tokenizer loaded = Tokenizer::load(source);
  for (const auto ids : {loaded.prefix(), loaded.suffix(), loaded.special_ids()}) check_ids(loaded, ids);
  check_decoding(loaded, input["text"]);
  check_encoding(loaded, input["text"]);
  if (!source.added_tokens.empty()) source.files_to_export();
}

}  // namespace trireme::fuzz

#include "text/pipeline.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

// A thread does not keep what a longer text made its buffers grow to.
constexpr size_t kLongestWithKeptBuffers = size_t{1} << 20;

size_t count_in(const std::vector<TextSpan>* spans) { return spans != nullptr ? spans->size() : 0; }

// Replaces the spans from index `first` on by what `map` makes of them.
template <class Function>
void map_spans(std::vector<TextSpan>* spans, size_t first, const Function& map) {
  for (size_t i = first; i < count_in(spans); ++i) (*spans)[i] = map((*spans)[i]);
}

TextSpan shifted(TextSpan span, size_t by) { return {span.begin + by, span.end + by}; }

// Calls `encode(text, starts_text)` for the stretches between the tokens that were found in `text`.
template <class Function>
void encode_around(std::span<const TokenMatcher::Piece> pieces, std::string_view text, bool starts_text,
                   std::vector<int32_t>& ids, std::vector<TextSpan>* spans, const Function& encode) {
  for (const TokenMatcher::Piece& piece : pieces) {
    const size_t first = count_in(spans);
    if (piece.text.begin < piece.text.end) encode(piece.text.of(text), starts_text);
    map_spans(spans, first, [&](TextSpan span) { return shifted(span, piece.text.begin); });
    starts_text = false;
    if (!piece.id) continue;
    ids.push_back(*piece.id);
    if (spans != nullptr) spans->push_back(piece.token);
  }
}

// A marker that was put before a word has no text of its own, and gets the first character's.
TextSpan whole_characters(TextSpan span, std::string_view text) {
  span.begin = std::min(span.begin, text.size() - 1);
  span.end = std::max(span.end, span.begin + 1);
  while (utf8::is_continuation(text[span.begin])) --span.begin;
  while (span.end < text.size() && utf8::is_continuation(text[span.end])) ++span.end;
  return span;
}

}  // namespace

Pipeline::Pipeline(const Definition& definition, const Vocabulary& vocabulary, std::span<const AddedToken> added)
    : normalizer_(definition.settings["normalizer"], definition.library),
      pre_tokenizer_(definition.settings["pre_tokenizer"]),
      model_(definition, vocabulary, pre_tokenizer_.leaves_bytes()),
      added_(added, normalizer_) {}

void Pipeline::encode(std::string_view text, Workspace& workspace, std::vector<int32_t>& ids,
                      std::vector<TextSpan>* spans) const {
  Workspace::Buffers& buffers = workspace.buffers;
  buffers.normalizer.tracks = buffers.pre_tokenizer.tracks = spans != nullptr;
  const size_t first = count_in(spans);
  added_.in_raw_text().split(text, workspace.finds_special, buffers.raw_pieces);
  encode_around(buffers.raw_pieces, text, /*starts_text=*/true, ids, spans,
                [&](std::string_view raw, bool starts_text) { encode_raw(raw, starts_text, workspace, ids, spans); });
  TextSpan last{};
  map_spans(spans, first, [&](TextSpan span) {
    span = whole_characters(span, text);
    return last = {std::max(span.begin, last.begin), std::max(span.end, last.end)};
  });
  if (text.size() > kLongestWithKeptBuffers) std::exchange(buffers, {});  // assigning would keep a string's memory
}

void Pipeline::encode_raw(std::string_view text, bool starts_text, Workspace& workspace, std::vector<int32_t>& ids,
                          std::vector<TextSpan>* spans) const {
  Workspace::Buffers& buffers = workspace.buffers;
  const size_t first = count_in(spans);
  const std::string_view normalized = normalizer_.normalize(text, buffers.normalizer);
  added_.in_normalized_text().split(normalized, workspace.finds_special, buffers.normalized_pieces);
  encode_around(
      buffers.normalized_pieces, normalized, starts_text, ids, spans,
      [&](std::string_view stretch, bool starts) { encode_normalized(stretch, starts, workspace, ids, spans); });
  map_spans(spans, first, [&](TextSpan span) { return buffers.normalizer.origin_of(span); });
}

void Pipeline::encode_normalized(std::string_view text, bool starts_text, Workspace& workspace,
                                 std::vector<int32_t>& ids, std::vector<TextSpan>* spans) const {
  Workspace::Buffers& buffers = workspace.buffers;
  PreTokenizer::Workspace& split = buffers.pre_tokenizer;
  pre_tokenizer_.split(text, starts_text, split);
  size_t located = ids.size();
  model_.encode(split.text, split.words, workspace.caches, buffers.model, ids, [&](TextSpan word) {
    if (spans == nullptr) return;
    const size_t first = spans->size();
    model_.locate(word.of(split.text), std::span(ids).subspan(std::exchange(located, ids.size())), buffers.model,
                  *spans);
    map_spans(spans, first, [&](TextSpan span) { return split.origin_of(shifted(span, word.begin)); });
  });
}

}  // namespace trireme::tokenization

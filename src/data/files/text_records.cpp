#include <algorithm>

#include "data/files/records.h"
#include "text/utf8.h"

namespace trireme {
namespace {

constexpr size_t kPiece = 1 << 15;
constexpr size_t kContext = 256;  // on each side of a cut: far more than decides a token

struct Flaw {
  size_t at;
  BadRow why;
};

std::optional<Flaw> flaw_in(std::string_view text) {
  if (const size_t valid = utf8::valid_length(text); valid < text.size()) return Flaw{valid, not_utf8()};
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos)
    return Flaw{zero, {"there is a zero byte, so this is not text", "name a text file, or set data.encoding"}};
  return std::nullopt;
}

bool is_blank(char c) { return kBlanks.find(c) != std::string_view::npos; }

size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
  return at;
}

class Passages : public RecordSource {
 public:
  Passages(TextInput input, TextUnit unit) : input_(std::move(input)), unit_(unit) {}

  std::optional<Record> next() override {
    const bool is_raw = unit_ == TextUnit::kRawLine;
    if (!is_raw && !input_.skip_blank_lines()) return std::nullopt;
    size_t end = input_.line_end();
    if (is_raw) end = std::min(end + 1, input_.rest().size());
    if (end == 0) return std::nullopt;
    while (unit_ == TextUnit::kParagraph && end < input_.rest().size()) {
      const size_t next_end = input_.line_end(end + 1);
      if (without_blanks(input_.rest().substr(end, next_end - end)).empty()) break;
      end = next_end;
    }
    Record record{
        .text = std::string(input_.rest().substr(0, end)), .number = input_.line(), .plain = true, .running = true};
    if (const std::optional<Flaw> flaw = flaw_in(record.text)) {
      record.number += std::ranges::count(std::string_view(record.text).substr(0, flaw->at), '\n');
      record.fault = flaw->why;
    }
    input_.consume(end);
    return record;
  }

 private:
  TextInput input_;
  TextUnit unit_;
};

// The file as one document, in pieces whose tokens join up to those of the whole. Each piece starts with the end of
// the one before, since many tokenizers treat the start of a text in a way of its own.
class WholeText : public RecordSource {
 public:
  WholeText(TextInput input, CutTest may_cut) : input_(std::move(input)), may_cut_(std::move(may_cut)) {}

  std::optional<Record> next() override {
    if (ended_) return std::nullopt;
    const std::optional<size_t> cut = find_cut();
    const std::string_view text = input_.rest().substr(0, cut.value_or(std::string_view::npos));
    check(text);
    ended_ = !cut;
    if (context_ == 0 && ended_ && without_blanks(text).empty()) return std::nullopt;

    Record record{.text = std::string(text),
                  .number = input_.line(),
                  .plain = true,
                  .running = true,
                  .first = context_ == 0,
                  .last = ended_,
                  .context = context_};
    if (cut) {
      const size_t done = character_start(text, *cut - kContext);
      context_ = *cut - done;
      input_.consume(done);
    }
    return record;
  }

 private:
  void check(std::string_view text) const {
    if (const std::optional<Flaw> flaw = flaw_in(text)) input_.fail(flaw->at, flaw->why.problem, flaw->why.remedy);
  }

  // Nothing if the piece is the last.
  std::optional<size_t> find_cut() {
    size_t step = 1;
    size_t at = kPiece;
    do {
      for (const std::string_view text = input_.rest(); may_cut_ && at + kContext < text.size(); ++at) {
        if (is_blank(text[at]) == is_blank(text[at - 1])) continue;
        const size_t from = character_start(text, at - kContext);
        const std::string_view around = text.substr(from, character_start(text, at + kContext) - from);
        if (flaw_in(around) || from + around.size() <= at) check(text.substr(0, at + kContext));
        if (may_cut_(around, at - from)) return at;
        // Where the tokenizer allows few cuts, trying them all would cost more than it saves.
        at += step - 1;
        step = std::min(2 * step, kPiece);
      }
    } while (input_.more());
    return std::nullopt;
  }

  TextInput input_;
  CutTest may_cut_;
  size_t context_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<RecordSource> text_records(TextInput input, TextUnit unit, CutTest may_cut) {
  if (unit == TextUnit::kFile) return std::make_unique<WholeText>(std::move(input), std::move(may_cut));
  return std::make_unique<Passages>(std::move(input), unit);
}

}  // namespace trireme

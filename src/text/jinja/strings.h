#pragma once

// Python's algorithms on strings. Indices and widths count characters; offsets count bytes.

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"
#include "text/utf8.h"

namespace trireme::jinja {

enum class Side { kLeft, kRight, kBoth };

// Python's isspace, which differs from Unicode's White_Space.
bool is_space(char32_t code);
std::string_view without_spaces(std::string_view text, Side side = Side::kBoth);

int64_t count_characters(Sandbox& box, std::string_view text);
// A negative index counts from the end. Nothing if it lies outside the text; the end itself is inside.
std::optional<size_t> offset_of_character(Sandbox& box, std::string_view text, int64_t index);
Value slice_text(Sandbox& box, const Value& text, const Value& start, const Value& stop);

// An offset, or npos. `from` says at which end the search starts.
size_t find_text(Sandbox& box, std::string_view text, std::string_view part, Side from = Side::kLeft);

// `characters` and `separator` may be nothing, for whitespace. A negative `most` is no limit.
Value strip(Sandbox& box, const Value& text, const Value& characters, Side side);
Value split(Sandbox& box, const Value& text, const Value& separator, int64_t most, Side from);
Value split_lines(Sandbox& box, const Value& text, bool keep_ends);
Value replace(Sandbox& box, const Value& text, const Value& old_part, const Value& new_part, int64_t most);
// `side` is where the filling goes.
Value pad(Sandbox& box, const Value& text, int64_t width, std::string_view filling, Side side);
Value escape_html(Sandbox& box, const Value& text);

// Appends what `rewrite(code, offset, to)` appends to `to` for each character, with that character's origin.
template <class Rewrite>
void append_rewritten(TextBuilder& out, const Value& text, Rewrite rewrite) {
  const std::string_view bytes = text.text();
  out.box().spend(bytes.size() / 2);
  std::string to;
  for (Pieces pieces(text); const std::optional<Stretch> piece = pieces.next();) {
    to.clear();
    for (size_t at = piece->begin; at < piece->end;) {
      const utf8::Character character = utf8::character_at(bytes, at);
      rewrite(character.code, at, to);
      at += character.size;
    }
    out.append(to, piece->origin);
  }
}

}  // namespace trireme::jinja

#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "text/jinja/operators.h"

namespace trireme::jinja {
namespace {

// How many bytes at one end of `text` are characters for which `holds` is true.
template <class Predicate>
size_t run_length(std::string_view text, Side side, Predicate holds) {
  size_t length = 0;
  while (length < text.size()) {
    const utf8::Character character =
        side == Side::kLeft ? utf8::character_at(text, length) : utf8::character_before(text, text.size() - length);
    if (!holds(character.code)) break;
    length += character.size;
  }
  return length;
}

template <class Predicate>
std::string_view without(std::string_view text, Side side, Predicate holds) {
  if (side != Side::kRight) text.remove_prefix(run_length(text, Side::kLeft, holds));
  if (side != Side::kLeft) text.remove_suffix(run_length(text, Side::kRight, holds));
  return text;
}

// Takes `size` bytes off one end of `text` and returns them.
Value take(Value& text, size_t size, Side side) {
  const size_t cut = side == Side::kLeft ? size : text.size() - size;
  const Value left = text.part(0, cut);
  const Value right = text.part(cut, text.size());
  text = side == Side::kLeft ? right : left;
  return side == Side::kLeft ? left : right;
}

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

}  // namespace

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
  return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 ||
         code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

std::string_view without_spaces(std::string_view text, Side side) { return without(text, side, is_space); }

int64_t count_characters(Sandbox& box, std::string_view text) {
  box.spend_on_bytes(text.size());
  return static_cast<int64_t>(utf8::character_count(text));
}

std::optional<size_t> offset_of_character(Sandbox& box, std::string_view text, int64_t index) {
  const Side side = index < 0 ? Side::kRight : Side::kLeft;
  const size_t length = run_length(text, side, [&](char32_t) {
    if (index == 0) return false;
    index += side == Side::kRight ? 1 : -1;
    return true;
  });
  box.spend(length / 4);
  if (index != 0) return std::nullopt;
  return side == Side::kRight ? text.size() - length : length;
}

Value slice_text(Sandbox& box, const Value& text, const Value& start, const Value& stop) {
  const auto offset = [&](const Value& index, size_t fallback) {
    if (index.is_nothing()) return fallback;
    return offset_of_character(box, text.text(), index.whole()).value_or(index.whole() < 0 ? 0 : text.size());
  };
  const size_t begin = offset(start, 0);
  return text.part(begin, std::max(begin, offset(stop, text.size())));
}

size_t find_text(Sandbox& box, std::string_view text, std::string_view part, Side from) {
  if (part.size() > text.size()) return std::string_view::npos;
  if (part.empty()) return from == Side::kLeft ? 0 : text.size();
  if (from == Side::kLeft) {
    // Unlike string_view::find, it takes linear time whatever the input.
    const auto* found = static_cast<const char*>(::memmem(text.data(), text.size(), part.data(), part.size()));
    box.spend_on_bytes(found != nullptr ? found - text.data() + part.size() : text.size());
    return found != nullptr ? found - text.data() : std::string_view::npos;
  }
  for (size_t at = text.size() - part.size() + 1; at-- > 0;) {
    box.spend(at % 4 == 0 ? 1 : 0);
    if (text[at] != part[0]) continue;
    box.spend_on_bytes(part.size());
    if (text.substr(at).starts_with(part)) return at;
  }
  return std::string_view::npos;
}

Value strip(Sandbox& box, const Value& text, const Value& characters, Side side) {
  const std::string_view rest = without(text.text(), side, [&](char32_t code) {
    box.spend(1);
    if (characters.is_nothing()) return is_space(code);
    std::string character;
    utf8::append(code, character);
    return find_text(box, characters.text(), character) != std::string_view::npos;
  });
  const size_t begin = rest.data() - text.text().data();
  return text.part(begin, begin + rest.size());
}

Value split(Sandbox& box, const Value& text, const Value& separator, int64_t most, Side from) {
  ListBuilder parts(box);
  const auto may_split = [&] { return most < 0 || static_cast<int64_t>(parts.size()) < most; };
  Value rest = text;
  if (separator.is_nothing()) {
    box.spend(text.size() / 4);
    for (rest = strip(box, rest, separator, from); rest.truth() && may_split();) {
      parts.push(take(rest, run_length(rest.text(), from, [](char32_t code) { return !is_space(code); }), from));
      rest = strip(box, rest, separator, from);
    }
    if (rest.truth()) parts.push(rest);
  } else {
    if (separator.text().empty()) fail("cannot split at an empty separator");
    while (may_split()) {
      const size_t at = find_text(box, rest.text(), separator.text(), from);
      if (at == std::string_view::npos) break;
      parts.push(take(rest, from == Side::kLeft ? at : rest.size() - at - separator.size(), from));
      take(rest, separator.size(), from);
    }
    parts.push(rest);
  }
  if (from == Side::kRight) std::ranges::reverse(parts.items());
  return parts.list();
}

Value split_lines(Sandbox& box, const Value& text, bool keep_ends) {
  box.spend(text.size() / 4);
  ListBuilder lines(box);
  for (Value rest = text; rest.truth();) {
    const size_t length = run_length(rest.text(), Side::kLeft, [](char32_t code) { return !ends_line(code); });
    const std::string_view end = rest.text().substr(length);
    const size_t end_size = end.starts_with("\r\n") ? 2 : (end.empty() ? 0 : utf8::character_at(end, 0).size);
    lines.push(take(rest, length + end_size, Side::kLeft).part(0, length + (keep_ends ? end_size : 0)));
  }
  return lines.list();
}

Value replace(Sandbox& box, const Value& text, const Value& old_part, const Value& new_part, int64_t most) {
  TextBuilder out(box);
  Value rest = text;
  for (int64_t count = 0; count != most; ++count) {
    size_t at = find_text(box, rest.text(), old_part.text());
    if (!old_part.truth() && count > 0)
      at = rest.truth() ? utf8::character_at(rest.text(), 0).size : std::string_view::npos;
    if (at == std::string_view::npos) break;
    out.append(take(rest, at, Side::kLeft));
    // What the template puts in place of a message's words still stands for them.
    const std::optional<Stretch> replaced = Pieces(take(rest, old_part.size(), Side::kLeft)).next();
    if (replaced && replaced->origin != kNoOrigin) {
      out.append(new_part.text(), replaced->origin);
    } else {
      out.append(new_part);
    }
  }
  out.append(rest);
  return out.text();
}

Value pad(Sandbox& box, const Value& text, int64_t width, std::string_view filling, Side side) {
  const int64_t length = count_characters(box, text.text());
  const int64_t missing = std::max(width, length) - length;
  const int64_t before =
      side == Side::kBoth ? missing / 2 + (missing & width & 1) : (side == Side::kLeft ? missing : 0);
  TextBuilder out(box);
  out.repeat(filling, before);
  out.append(text);
  out.repeat(filling, missing - before);
  return out.text();
}

Value escape_html(Sandbox& box, const Value& text) {
  if (text.flavour() == Flavour::kMarkup) return text;
  TextBuilder out(box);
  append_rewritten(out, text, [](char32_t code, size_t, std::string& to) {
    switch (code) {
      case '&': to += "&amp;"; break;
      case '<': to += "&lt;"; break;
      case '>': to += "&gt;"; break;
      case '"': to += "&#34;"; break;
      case '\'': to += "&#39;"; break;
      default: utf8::append(code, to);
    }
  });
  return out.text().as(Flavour::kMarkup);
}

}  // namespace trireme::jinja

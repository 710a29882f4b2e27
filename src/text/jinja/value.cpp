#include "text/jinja/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/wording.h"

namespace trireme::jinja {
namespace {

struct SpelledNumber {
  double number;
  std::string_view digits;
};

}  // namespace

Value Value::boolean(bool truth) {
  Value value = integer(truth ? 1 : 0);
  value.kind_ = Kind::kBool;
  return value;
}

Value Value::integer(int64_t number) {
  Value value(Kind::kInt, nullptr);
  value.whole_ = number;
  return value;
}

Value Value::real(double number) {
  Value value(Kind::kFloat, nullptr);
  value.real_ = number;
  return value;
}

Value Value::spelled(Sandbox& box, double number, std::string_view digits) {
  return Value(Kind::kFloat, box.make(SpelledNumber{number, make_text(box, digits).text()})).as(Flavour::kSpelled);
}

Value Value::undefined(const Value& name) {
  Value value = name.is_text() ? name.as(Flavour::kPlain) : Value();
  value.kind_ = Kind::kUndefined;
  return value;
}

Value Value::as(Flavour flavour) const {
  Value value = *this;
  value.flavour_ = flavour;
  return value;
}

bool Value::truth() const {
  if (is_whole()) return whole_ != 0;
  if (kind_ == Kind::kFloat) return number() != 0;
  if (is_text() || is_list()) return size_ != 0;
  if (is_dict()) return !entries().empty();
  return is_defined() && kind_ != Kind::kNone;
}

int64_t Value::whole() const {
  if (!is_whole()) fail_as_not("an integer");
  return whole_;
}

double Value::number() const {
  if (!is_number()) fail_as_not("a number");
  if (flavour_ == Flavour::kSpelled) return object<SpelledNumber>().number;
  return is_whole() ? static_cast<double>(whole_) : real_;
}

std::string_view Value::digits() const { return object<SpelledNumber>().digits; }

std::string_view Value::text() const {
  if (!is_text()) fail_as_not("a string");
  return {object<TextStore>().bytes.data + begin_, size_};
}

std::span<const Value> Value::items() const {
  if (!is_list()) fail_as_not("a list");
  return {object<ListStore>().items.data + begin_, size_};
}

std::span<const Entry> Value::entries() const {
  if (!is_dict() && kind_ != Kind::kNamespace) fail_as_not("a dict");
  return object<Entries>().span();
}

Value Value::part(size_t begin, size_t end) const {
  Value value = *this;
  value.begin_ += begin;
  value.size_ = end - begin;
  return value;
}

bool Value::is_same_as(const Value& other) const {
  if (kind_ != other.kind_ || !is_defined()) return false;
  if (is_whole()) return whole_ == other.whole_;
  if (kind_ == Kind::kFloat) return number() == other.number();
  return object_ == other.object_ && begin_ == other.begin_ && size_ == other.size_;
}

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, 13> kKinds = {"undefined", "None",  "bool", "int",       "float",
                                                              "str",       "list",  "dict", "namespace", "generator",
                                                              "function",  "macro", "loop"};
  static constexpr std::array<std::string_view, 10> kFlavours = {
      "", "undefined", "Markup", "tuple", "tuple", "range", "dict_keys", "dict_values", "dict_items", "float"};
  return flavour_ == Flavour::kPlain ? kKinds[static_cast<size_t>(kind_)] : kFlavours[static_cast<size_t>(flavour_)];
}

void Value::require_defined() const {
  if (is_defined()) return;
  if (object_ == nullptr) fail("a value is undefined");
  fail(fmt::format("'{}' is undefined", shorten({object<TextStore>().bytes.data + begin_, size_})));
}

void Value::fail_as_not(std::string_view expected) const {
  require_defined();
  fail(fmt::format("expected {}, not {}", expected, type_name()));
}

Value make_text(Sandbox& box, std::string_view text, Origin origin) {
  TextBuilder builder(box);
  builder.append(text, origin);
  return builder.text();
}

Value make_list(Sandbox& box, std::span<const Value> items, Flavour flavour) {
  box.spend(items.size());
  ListStore* const store = box.make(ListStore{&box});
  box.append(store->items, items);
  return Value(store).as(flavour);
}

Value make_pair(Sandbox& box, const Value& first, const Value& second) {
  return make_list(box, std::array{first, second}, Flavour::kTuple);
}

Value make_iterator(Sandbox& box, const Value& list) { return {Kind::kIterator, box.make(list)}; }
Value make_dict(Sandbox& box, const Entries& entries) { return {Kind::kDict, box.make(entries)}; }

void TextBuilder::append(std::string_view text, Origin origin) {
  const size_t begin = store_->bytes.size;
  const size_t end = begin + text.size();
  box_.check_text_size(end);
  box_.spend_on_bytes(text.size());
  box_.append(store_->bytes, std::span<const char>(text));
  if (origin == kNoOrigin) return;
  const std::span<Stretch> stretches = store_->stretches.span();
  if (!stretches.empty() && stretches.back().origin == origin && stretches.back().end == begin) {
    stretches.back().end = end;
  } else {
    box_.push(store_->stretches, {begin, end, origin});
  }
}

void TextBuilder::append(const Value& text) {
  const std::string_view bytes = text.text();
  if (text.object<TextStore>().stretches.size == 0) return append(bytes);
  for (Pieces pieces(text); const std::optional<Stretch> piece = pieces.next();) {
    append(bytes.substr(piece->begin, piece->end - piece->begin), piece->origin);
  }
}

void TextBuilder::repeat(std::string_view text, int64_t times) {
  for (int64_t i = 0; i < times && !text.empty(); ++i) append(text);
}

Pieces::Pieces(const Value& text) : begin_(text.offset()), end_(begin_ + text.text().size()), at_(begin_) {
  const std::span<const Stretch> all = text.object<TextStore>().stretches.span();
  // A stretch that merely touches the text counts only if one of the two is empty.
  const bool is_empty = begin_ == end_;
  const auto first = std::ranges::partition_point(
      all, [&](const Stretch& s) { return s.end < begin_ || (s.end == begin_ && s.begin < s.end && !is_empty); });
  const auto last = std::partition_point(first, all.end(), [&](const Stretch& s) {
    return s.begin < end_ || (s.begin == end_ && (s.begin == s.end || is_empty));
  });
  stretches_ = {first, last};
}

std::optional<Stretch> Pieces::next() {
  const size_t from = at_;
  if (!stretches_.empty() && stretches_.front().begin <= at_) {
    const Stretch stretch = stretches_.front();
    stretches_ = stretches_.subspan(1);
    at_ = std::min(stretch.end, end_);
    return Stretch{from - begin_, at_ - begin_, stretch.origin};
  }
  at_ = stretches_.empty() ? end_ : stretches_.front().begin;
  if (at_ == from) return std::nullopt;
  return Stretch{from - begin_, at_ - begin_, kNoOrigin};
}

}  // namespace trireme::jinja

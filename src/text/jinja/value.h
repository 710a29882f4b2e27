#pragma once

// Python's values, as far as templates can see them.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/sandbox.h"

namespace trireme::jinja {

// A number that the caller gives a text. It stays with the text's bytes through all that a template does to them, so
// the output tells which of its bytes came from where.
using Origin = int32_t;
inline constexpr Origin kNoOrigin = -1;

// The bytes [begin, end) have this origin. An empty text leaves an empty stretch.
struct Stretch {
  size_t begin;
  size_t end;
  Origin origin;
};

enum class Kind : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInt,
  kFloat,
  kText,
  kList,
  kDict,
  kNamespace,
  kIterator,  // what `map` and `select` give: always true, with no length, and good for one pass
  kFunction,
  kMacro,
  kLoop,
};

// Python's types that share a kind.
enum class Flavour : uint8_t {
  kPlain,
  kAbsent,  // undefined: an argument that was not given
  kMarkup,  // a text that escapes what is added to it
  kTuple,
  kGroup,  // a tuple from `groupby`
  kRange,
  kKeys,
  kValues,
  kItems,
  kSpelled,  // a float that prints as its JSON spelled it, as 1.50 or as an integer beyond 64 bits
};

class Value;
struct Entry;

// Texts and lists are views of a store that only ever grows at its end. So a slice copies nothing, and neither does
// the left side of `a + b` if it reaches that end: building a text piece by piece takes linear time.
struct TextStore {
  const Sandbox* owner;
  Array<char> bytes;  // valid UTF-8
  Array<Stretch> stretches;
};

struct ListStore {
  const Sandbox* owner;
  Array<Value> items;
};

using Entries = Array<Entry>;  // of a dict or a namespace, in the order of insertion

// Cheap to copy, and valid while its sandbox lives. Other sandboxes may read it meanwhile, from any thread.
class Value {
 public:
  Value() = default;  // undefined
  Value(Kind kind, void* object) : kind_(kind), object_(object) {}
  explicit Value(TextStore* store) : kind_(Kind::kText), size_(store->bytes.size), object_(store) {}
  explicit Value(ListStore* store) : kind_(Kind::kList), size_(store->items.size), object_(store) {}

  static Value none() { return {Kind::kNone, nullptr}; }
  static Value boolean(bool truth);
  static Value integer(int64_t number);
  static Value real(double number);
  static Value spelled(Sandbox& box, double number, std::string_view digits);
  // Remembers a name that is a text, for the message if it is used.
  static Value undefined(const Value& name);

  Kind kind() const { return kind_; }
  Flavour flavour() const { return flavour_; }
  Value as(Flavour flavour) const;

  bool is_defined() const { return kind_ != Kind::kUndefined; }
  bool is_text() const { return kind_ == Kind::kText; }
  bool is_list() const { return kind_ == Kind::kList; }
  bool is_dict() const { return kind_ == Kind::kDict; }
  bool is_whole() const { return kind_ == Kind::kInt || kind_ == Kind::kBool; }
  bool is_number() const { return is_whole() || kind_ == Kind::kFloat; }
  bool is_tuple() const { return flavour_ == Flavour::kTuple || flavour_ == Flavour::kGroup; }
  // A list that takes an index, which the views of a dict do not.
  bool is_sequence() const { return is_list() && flavour_ < Flavour::kKeys; }
  bool is_given() const { return flavour_ != Flavour::kAbsent; }
  bool is_nothing() const { return kind_ == Kind::kNone || !is_given(); }
  bool truth() const;

  // These throw Fault for a value of another type.
  int64_t whole() const;
  double number() const;
  std::string_view digits() const;  // of kSpelled alone
  std::string_view text() const;
  std::span<const Value> items() const;
  std::span<const Entry> entries() const;
  int64_t whole_or(int64_t fallback) const { return is_nothing() ? fallback : whole(); }

  // Of a text, in bytes, or of a list.
  size_t offset() const { return begin_; }
  size_t size() const { return size_; }
  Value part(size_t begin, size_t end) const;

  template <class T>
  T& object() const {
    return *static_cast<T*>(object_);
  }
  bool is_same_as(const Value& other) const;

  std::string_view type_name() const;  // Python's
  void require_defined() const;
  [[noreturn]] void fail_as_not(std::string_view expected) const;

 private:
  Kind kind_ = Kind::kUndefined;
  Flavour flavour_ = Flavour::kPlain;
  uint32_t begin_ = 0;
  size_t size_ = 0;
  union {
    void* object_ = nullptr;
    int64_t whole_;
    double real_;
  };
};

struct Entry {
  Value key;
  Value value;
};

Value make_text(Sandbox& box, std::string_view text, Origin origin = kNoOrigin);
Value make_list(Sandbox& box, std::span<const Value> items, Flavour flavour = Flavour::kPlain);
Value make_pair(Sandbox& box, const Value& first, const Value& second);
Value make_iterator(Sandbox& box, const Value& list);
Value make_dict(Sandbox& box, const Entries& entries);

class ListBuilder {
 public:
  explicit ListBuilder(Sandbox& box) : box_(box), store_(box.make(ListStore{&box})) {}

  void push(const Value& item) {
    box_.spend(1);
    box_.push(store_->items, item);
  }
  size_t size() const { return store_->items.size; }
  std::span<Value> items() const { return store_->items.span(); }
  Value list(Flavour flavour = Flavour::kPlain) const { return Value(store_).as(flavour); }

 private:
  Sandbox& box_;
  ListStore* store_;
};

class TextBuilder {
 public:
  explicit TextBuilder(Sandbox& box) : box_(box), store_(box.make(TextStore{&box})) {}
  // Goes on at the end of a store.
  TextBuilder(Sandbox& box, TextStore& store) : box_(box), store_(&store) {}

  void append(std::string_view text, Origin origin = kNoOrigin);
  void append(const Value& text);
  void repeat(std::string_view text, int64_t times);
  Value text() const { return Value(store_); }
  Sandbox& box() const { return box_; }

 private:
  Sandbox& box_;
  TextStore* store_;
};

// Goes through a text in pieces of one origin each, kNoOrigin included.
class Pieces {
 public:
  explicit Pieces(const Value& text);

  // Offsets count from the text's start.
  std::optional<Stretch> next();

 private:
  size_t begin_;
  size_t end_;
  size_t at_;
  std::span<const Stretch> stretches_;
};

}  // namespace trireme::jinja

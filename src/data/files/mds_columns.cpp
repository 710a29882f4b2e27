#include "data/files/mds_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/wording.h"
#include "data/files/json_text.h"
#include "data/rows/column_names.h"
#include "data/rows/row.h"
#include "text/utf8.h"

namespace trireme {
namespace {

constexpr const char* kWriteAgain = "write or copy the shard again";

// An array that does not declare its type starts with this code: its bits, plus 1 if signed or 2 if floating.
struct Element {
  std::string_view name;
  uint64_t code;

  size_t width() const { return code / 8; }
  bool is_signed() const { return code % 8 == 1; }
  bool is_floating() const { return code % 8 == 2; }
};
constexpr std::array<Element, 11> kElements = {{{"uint8", 8},
                                                {"int8", 9},
                                                {"uint16", 16},
                                                {"int16", 17},
                                                {"float16", 18},
                                                {"uint32", 32},
                                                {"int32", 33},
                                                {"float32", 34},
                                                {"uint64", 64},
                                                {"int64", 65},
                                                {"float64", 66}}};

template <class Key>
const Element* find_element(Key key, Key Element::*member) {
  const auto* const found = std::ranges::find(kElements, key, member);
  return found == kElements.end() ? nullptr : found;
}

const Element* element_named(std::string_view name) { return find_element(name, &Element::name); }

// Half precision is null, like all else that no sample is made of.
void append_number(const Element& element, MdsBytes& bytes, std::string& json) {
  const uint64_t bits = bytes.take_unsigned(element.width());
  const size_t unused = 64 - 8 * element.width();
  if (element.is_signed()) return append_json_number(static_cast<int64_t>(bits << unused) >> unused, json);
  if (!element.is_floating()) return append_json_number(bits, json);
  const double number = element.width() == 8 ? std::bit_cast<double>(bits)
                                             : static_cast<double>(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  json += element.width() == 2 ? "null" : json_number(number);
}

void append_nested_list(const Element& element, std::string_view cell, std::string& json) {
  json += '[';
  for (MdsBytes bytes(cell); !bytes.rest().empty();) {
    append_json_comma(json);
    append_number(element, bytes, json);
  }
  json += ']';
}

// Of one or two axes; any other is null.
void append_array(const Element* element, std::vector<uint64_t> shape, std::string_view cell, std::string& json) {
  MdsBytes bytes(cell);
  if (element == nullptr) element = find_element(bytes.take_unsigned(1), &Element::code);
  if (element == nullptr) throw BadRow{"an array has an unknown type", kWriteAgain};
  if (shape.empty()) {
    const uint64_t header = bytes.take_unsigned(1);
    shape.resize(header / 4);
    for (uint64_t& extent : shape) extent = bytes.take_unsigned(size_t{1} << (header % 4));
  }
  auto size = static_cast<double>(element->width());
  for (const uint64_t extent : shape) size *= static_cast<double>(extent);
  if (size == 0 || size != static_cast<double>(bytes.rest().size()))
    throw BadRow{"an array's shape does not agree with its size", kWriteAgain};

  if (shape.size() == 1) return append_nested_list(*element, bytes.rest(), json);
  json += shape.size() == 2 ? "[" : "null";
  if (shape.size() != 2) return;
  while (!bytes.rest().empty()) {
    append_json_comma(json);
    append_nested_list(*element, bytes.take(shape[1] * element->width()), json);
  }
  json += ']';
}

// Removes the text up to the first `separator` from `text`, and returns it.
std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

}  // namespace

std::string_view MdsBytes::take(uint64_t count) {
  if (count > rest_.size()) throw BadRow{"a cell reaches beyond its row", kWriteAgain};
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t MdsBytes::take_unsigned(size_t width) {
  const std::string_view bytes = take(width);
  uint64_t number = 0;
  for (size_t i = 0; i < width; ++i) number |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return number;
}

MdsColumns::MdsColumns(const Json& config, const ReadOptions& options,
                       const std::function<bool(std::string_view name)>& goes_with_ids) {
  const std::vector<Json> names = config["column_names"].items();
  const std::vector<Json> encodings = config["column_encodings"].items();
  const std::vector<Json> sizes = config["column_sizes"].items();
  if (encodings.size() != names.size() || sizes.size() != names.size())
    config["column_names"].fail("there is not one encoding and one size for each name");
  for (size_t i = 0; i < names.size(); ++i) columns_.push_back(read_column(names[i], encodings[i], sizes[i]));

  const auto has = [&](std::string_view name) { return std::ranges::count(columns_, name, &Column::name) > 0; };
  const bool tokens_decide = !names_columns(options) && !has("input_ids") && !has("text");
  for (Column& column : columns_) {
    const std::string& name = column.name;
    const bool holds_ids =
        name == "tokens" || name == "input_ids" || name == options.columns.ids || goes_with_ids(name);
    if (column.kind == "bytes" && holds_ids) column.element = options.id_type;
    if (tokens_decide && name == "tokens" && (column.kind == "bytes" || column.kind == "ndarray"))
      column.name = "input_ids";
  }
}

// An encoding is a kind, or "ndarray:int32", or "ndarray:int32:4,512".
MdsColumns::Column MdsColumns::read_column(const Json& name, const Json& encoding, const Json& size) {
  std::string_view fields = encoding.string();
  Column column{.name = name.string(),
                .kind = std::string(take_field(fields, ':')),
                .element = std::string(take_field(fields, ':')),
                .size = static_cast<uint64_t>(size.integer_or(0))};
  bool valid = column.element.empty() || element_named(column.element) != nullptr;
  while (!fields.empty()) {
    const std::string_view extent = take_field(fields, ',');
    const char* const end = extent.data() + extent.size();
    valid = valid && std::from_chars(extent.data(), end, column.shape.emplace_back()).ptr == end;
  }
  if (!valid) encoding.fail(fmt::format("{} is not an encoding of MDS", encoding.shown()));
  return column;
}

void MdsColumns::append_cell(const Column& column, std::string_view cell, std::string& json) {
  const Element* const element = element_named(column.element);
  const Element* const scalar = element_named(column.kind == "int" ? "int64" : std::string_view(column.kind));
  if (column.kind == "ndarray") {
    append_array(element, column.shape, cell, json);
  } else if (element != nullptr) {
    if (cell.size() % element->width() != 0) {
      throw BadRow{fmt::format("the {} of '{}' are not ids of type {}", count_of(std::ssize(cell), "byte"),
                               shorten(column.name), element->name),
                   "set data.id_type to the type that they were written with"};
    }
    append_nested_list(*element, cell, json);
  } else if (scalar != nullptr) {
    MdsBytes bytes(cell);
    append_number(*scalar, bytes, json);
  } else if (column.kind == "json") {
    json += cell;
  } else if (column.kind.starts_with("str") || (column.kind == "bytes" && utf8::valid_length(cell) == cell.size())) {
    append_json_string(cell, json);
  } else {
    json += "null";
  }
}

// A row starts with the sizes of those cells that have no fixed one.
std::string MdsColumns::json_of(std::string_view row) const {
  MdsBytes sizes(row);
  MdsBytes cells(row);
  cells.take(4 * std::ranges::count(columns_, uint64_t{0}, &Column::size));
  std::string json = "{";
  for (const Column& column : columns_) {
    append_json_key(column.name, json);
    append_cell(column, cells.take(column.size > 0 ? column.size : sizes.take_unsigned(4)), json);
  }
  return json + "}";
}

}  // namespace trireme

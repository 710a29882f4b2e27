#include "base/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/wording.h"

namespace trireme {
namespace {

// Copying and printing a document recurse, so depth is bounded before anything is built.
constexpr int kMaxNesting = 200;

bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    const char c = text[i];
    if (in_string && c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > kMaxNesting;
}

// The library's reason, without its error code and position.
std::string reason_of(const nlohmann::json::exception& error) {
  const std::string_view what = error.what();
  const size_t dash = what.find(" - ");
  return shorten(dash == std::string_view::npos ? what.substr(what.find(']') + 2) : what.substr(dash + 3), 160);
}

}  // namespace

struct Json::Document {
  nlohmann::json root;
  std::string file;
  std::string remedy;
};

Json::Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string key)
    : document_(std::move(document)), value_(value), key_(std::move(key)) {}

Json Json::read(const fs::path& path, std::string remedy) {
  const std::string contents = read_file(path);
  return parse(without_byte_order_mark(contents, path), path.string(), std::move(remedy));
}

Json Json::parse(std::string_view text, std::string file, std::string remedy) {
  if (text.starts_with("version https://git-lfs")) {
    throw InputError(file, "this is a Git LFS pointer, not the file itself", "run `git lfs pull` in its folder");
  }
  if (nests_too_deeply(text)) throw InputError(file, fmt::format("JSON nests deeper than {}", kMaxNesting), remedy);
  nlohmann::json root;
  try {
    root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte > 0 ? error.byte - 1 : 0);
    throw InputError(fmt::format("{}:{}", file, 1 + std::ranges::count(before, '\n')),
                     "not valid JSON: " + reason_of(error), remedy);
  } catch (const nlohmann::json::exception& error) {
    throw InputError(file, "not valid JSON: " + reason_of(error), remedy);
  }
  auto document = std::make_shared<const Document>(Document{std::move(root), std::move(file), std::move(remedy)});
  return {document, &document->root, ""};
}

Json::operator bool() const { return !value_->is_null(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_array() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }

Json Json::operator[](std::string_view key) const {
  static const nlohmann::json missing;
  require(is_object() || !*this, "an object");
  const auto found = value_->find(std::string(key));
  return {document_, found == value_->end() ? &missing : &*found,
          key_.empty() ? std::string(key) : fmt::format("{}.{}", key_, key)};
}

std::vector<std::string> Json::keys() const {
  require(is_object(), "an object");
  std::vector<std::string> names;
  for (const auto& member : value_->items()) names.push_back(member.key());
  return names;
}

std::vector<Json> Json::items() const {
  require(is_array(), "a list");
  std::vector<Json> elements;
  for (const auto& element : *value_) {
    elements.push_back({document_, &element, fmt::format("{}[{}]", key_, elements.size())});
  }
  return elements;
}

bool Json::boolean() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

int64_t Json::integer() const {
  const bool too_large = value_->is_number_unsigned() && value_->get<uint64_t>() > std::numeric_limits<int64_t>::max();
  require(value_->is_number_integer() && !too_large, "a whole number");
  return value_->get<int64_t>();
}

double Json::number() const {
  require(value_->is_number(), "a number");
  return value_->get<double>();
}

const std::string& Json::string() const {
  require(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string Json::place() const {
  return key_.empty() ? document_->file : fmt::format("{}: {}", document_->file, shorten(key_, 120));
}

std::string Json::shown() const { return shorten(value_->dump()); }

void Json::fail(std::string_view problem, std::string_view remedy) const {
  throw InputError(place(), problem, remedy.empty() ? document_->remedy : remedy);
}

void Json::require(bool holds, std::string_view expected) const {
  if (holds) return;
  fail(*this ? fmt::format("expected {}, found {}", expected, shown()) : fmt::format("missing; expected {}", expected));
}

std::string json_text(const JsonValue& value, int indent) {
  return value.dump(indent, ' ', false, JsonValue::error_handler_t::replace);
}

std::string json_string(std::string_view text) { return json_text(text); }

std::string json_number(double value) { return nlohmann::json(value).dump(); }

}  // namespace trireme

#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trireme {

// A value in a JSON document that a user supplied. It knows its file and key, so a wrong type or a missing key
// throws an InputError that names both. Copies share the document.
class Json {
 public:
  // `remedy` goes into every error about the document, unless `fail` is given a better one.
  static Json read(const fs::path& path, std::string remedy);
  static Json parse(std::string_view text, std::string file, std::string remedy);

  // False for null and for a key that is absent; every accessor below then reports the value as missing.
  explicit operator bool() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  // A member of an object. Members of a missing value are missing too.
  Json operator[](std::string_view key) const;
  std::vector<std::string> keys() const;  // sorted
  std::vector<Json> items() const;        // of an array

  bool boolean() const;
  int64_t integer() const;
  double number() const;
  const std::string& string() const;

  bool boolean_or(bool fallback) const { return *this ? boolean() : fallback; }
  int64_t integer_or(int64_t fallback) const { return *this ? integer() : fallback; }
  double number_or(double fallback) const { return *this ? number() : fallback; }
  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }

  std::string place() const;  // "config.json: rope_scaling.factor"
  std::string shown() const;  // the value as JSON, shortened for a message
  [[noreturn]] void fail(std::string_view problem, std::string_view remedy = {}) const;

  // For large tables, where a Json per element would be slow. The caller includes <nlohmann/json.hpp>.
  const nlohmann::json& raw() const { return *value_; }

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string key);
  void require(bool holds, std::string_view expected) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string key_;
};

// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

// The shortest JSON number that reads back as `value`; null if it is not finite.
std::string json_number(double value);

}  // namespace trireme

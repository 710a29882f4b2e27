#pragma once

// The types of the job's keys. Each reads a Value and writes YAML that reads back the same.

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/wording.h"
#include "job/job.h"
#include "job/value.h"
#include "job/value_type.h"

namespace trireme::codec {

template <class T>
struct Codec {
  std::string expected;                                // "a number above 0"
  std::function<std::optional<T>(const Value&)> read;  // nothing if the value is not as expected
  std::function<std::string(const T&)> write;
  ValueType type;

  // Reads the value, or refuses it with an InputError.
  T require(const Value& value) const {
    std::optional<T> held = read(value);
    if (!held) value.refuse(expected);
    return std::move(*held);
  }
};

template <class T>
Codec<T> choice(std::vector<std::pair<std::string, T>> options) {
  std::vector<std::string> names;
  names.reserve(options.size());
  for (const auto& option : options) names.push_back(option.first);
  return {list_of(names, "or"),
          [=](const Value& value) -> std::optional<T> {
            const auto found = std::ranges::find(options, value.text, &std::pair<std::string, T>::first);
            return found == options.end() ? std::nullopt : std::optional(found->second);
          },
          [=](const T& chosen) {
            const auto found = std::ranges::find(options, chosen, &std::pair<std::string, T>::second);
            return found == options.end() ? "auto" : found->first;
          },
          {names, {kOnlyWords}}};
}

// A run resolves each `auto` at its start. What stays open, and follows the files, is spelled `detect`.
template <class T>
Codec<Auto<T>> or_auto(Codec<T> inner, const std::string& word = "auto") {
  return {word + ", or " + inner.expected,
          [=](const Value& value) -> std::optional<Auto<T>> {
            if (value.text == word || value.text == "auto") return std::make_optional(Auto<T>());
            const auto read = inner.read(value);
            return read ? std::make_optional(read) : std::nullopt;
          },
          [=](const Auto<T>& held) { return held ? inner.write(*held) : word; }, inner.type.with(word)};
}

// `word` stands for T's default value: empty, or zero.
template <class T>
Codec<T> or_word(const std::string& word, Codec<T> inner) {
  return {word + ", or " + inner.expected,
          [=](const Value& value) {
            return (value.shape == Value::Shape::kNull ? "null" : value.text) == word ? T() : inner.read(value);
          },
          [=](const T& held) { return held == T() ? word : inner.write(held); }, inner.type.with(word)};
}

template <class T>
Codec<T> or_null(Codec<T> inner) {
  return or_word("null", std::move(inner));
}

// For a value whose zero is not the same as none.
template <class T>
Codec<std::optional<T>> or_unset(Codec<T> inner) {
  return {"null, or " + inner.expected,
          [=](const Value& value) -> std::optional<std::optional<T>> {
            if (value.shape == Value::Shape::kNull) return std::make_optional(std::optional<T>());
            const auto read = inner.read(value);
            return read ? std::make_optional(read) : std::nullopt;
          },
          [=](const std::optional<T>& held) { return held ? inner.write(*held) : "null"; }, inner.type.with("null")};
}

inline Codec<DType> state_dtype() { return choice<DType>({{"fp32", DType::kF32}, {"bf16", DType::kBF16}}); }

Codec<bool> boolean();
Codec<int64_t> integer(int64_t least, int64_t most);
Codec<double> number(double least, double most);
Codec<std::pair<double, double>> betas();
Codec<std::vector<int32_t>> token_ids();
Codec<std::string> name();
Codec<fs::path> path();
Codec<std::vector<fs::path>> paths();  // s3:// and hf:// URLs stay as they are
Codec<std::string> folder_or_hub_name();
Codec<std::string> folder_or_s3();
Codec<BatchSize> batch_size(bool may_be_tokens);
Codec<Duration> duration(std::vector<Duration::Unit> units, bool may_be_zero);

}  // namespace trireme::codec

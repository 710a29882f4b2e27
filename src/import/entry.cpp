#include "import/entry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "import/ledger.h"
#include "job/value.h"

namespace trireme::import {

Entry::Entry(Ledger& ledger, const Node* node, std::vector<std::string> path, std::string origin)
    : ledger_(&ledger), node_(node), path_(std::move(path)), origin_(std::move(origin)) {
  if (node != nullptr) origin_ = node->origin;
}

Entry Entry::operator[](std::string_view path) const {
  Entry entry = *this;
  for (const std::string& part : parts_of(path)) {
    if (entry && !entry.is_map() && !entry.is_list()) entry.refuse_value("keys with values");
    entry.path_.push_back(part);
    entry.node_ = entry.node_ != nullptr ? entry.node_->find(part) : nullptr;
    if (entry.node_ != nullptr) entry.origin_ = entry.node_->origin;
  }
  const std::string contract = "the importer's rules know " + entry.key();
  expect(ledger_->knows(entry.path_), contract.c_str());
  return entry;
}

std::vector<Entry> Entry::children() const {
  std::vector<Entry> entries;
  if (*this && !is_map() && !is_list()) refuse_value("a list, or keys with values");
  for (size_t i = 0; node_ != nullptr && i < node_->children.size(); ++i) {
    const Node& child = node_->children[i];
    entries.emplace_back(*ledger_, &child, path_, origin_).path_.push_back(is_map() ? child.name : std::to_string(i));
  }
  return entries;
}

Entry Entry::or_else(const Entry& other) const {
  if (!*this) return other;
  other.accept();
  return *this;
}

const Entry& Entry::required(std::string_view remedy) const {
  if (!*this) refuse("it is not set", remedy.empty() ? "add it" : remedy);
  return *this;
}

const std::string* Entry::scalar(std::string_view expected) const {
  if (!*this) return nullptr;
  accept();
  if (node_->kind == Node::Kind::kScalar) return &node_->text;
  refuse_value(expected);
  return nullptr;
}

std::string Entry::text(std::string_view fallback) const {
  const std::string* value = scalar("one value");
  return value != nullptr ? *value : std::string(fallback);
}

bool Entry::flag(bool fallback) const {
  const std::string* value = scalar("true or false");
  if (value == nullptr) return fallback;
  const std::string word = lower_case(*value);
  const auto is = [&](std::initializer_list<std::string_view> words) { return std::ranges::count(words, word) > 0; };
  if (is({"true", "yes", "on", "t", "y", "1"})) return true;
  if (is({"false", "no", "off", "f", "n", "0"})) return false;
  refuse_value("true or false");
  return fallback;
}

double Entry::number(double fallback) const {
  const std::string* value = scalar("a number");
  if (value == nullptr) return fallback;
  const auto read = parse_number(*value);
  if (!read) refuse_value("a number");
  return read.value_or(fallback);
}

int64_t Entry::integer(int64_t fallback, int64_t least) const {
  constexpr double kMost = 1e18;
  const bool has_least = least > std::numeric_limits<int64_t>::min();
  const std::string expected = has_least ? fmt::format("a whole number from {} up", least) : "a whole number";
  const std::string* value = scalar(expected);
  if (value == nullptr) return fallback;
  const auto read = parse_number(*value);
  if (read && *read == std::floor(*read) && std::abs(*read) < kMost && static_cast<int64_t>(*read) >= least)
    return static_cast<int64_t>(*read);
  refuse_value(expected);
  return fallback;
}

std::string Entry::choice(std::string_view words, std::string_view fallback) const {
  std::vector<std::string> choices;
  std::istringstream stream{std::string(words)};
  for (std::string word; stream >> word;) choices.push_back(word);
  const std::string expected = list_of(choices, "or", choices.size());
  const std::string* value = scalar(expected);
  if (value != nullptr && std::ranges::count(choices, *value) > 0) return *value;
  if (value != nullptr) refuse_value(expected);
  return std::string(fallback);
}

std::vector<std::string> Entry::texts() const {
  if (!*this) return {};
  if (!is_list()) return {text()};
  accept();
  std::vector<std::string> values;
  for (const Entry& item : children()) values.push_back(item.text());
  return values;
}

std::string Entry::json() const {
  accept();
  return node_ != nullptr ? node_->json() : "null";
}

void Entry::accept() const { ledger_->mark_handled(node_); }

void Entry::has_no_effect() const {
  if (*this) ledger_->list_as_idle(key());
  accept();
}

void Entry::refuse(std::string_view problem, std::string_view remedy) const {
  accept();
  ledger_->add({origin_, key(), std::string(problem), std::string(remedy)});
}

void Entry::refuse_value(std::string_view expected) const {
  refuse(fmt::format("{} is not valid", shown()), fmt::format("give {}", expected));
}

std::string Entry::key() const { return ledger_->spelling_of(path_); }

std::string Entry::shown() const { return node_ != nullptr ? node_->shown() : "null"; }

}  // namespace trireme::import

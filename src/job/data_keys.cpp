#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "job/keys.h"

namespace trireme {
namespace {

using namespace codec;

template <class T>
T required(const Codec<T>& type, const Value& value) {
  std::optional<T> read = type.read(value);
  if (!read) value.refuse(type.expected);
  return std::move(*read);
}

// Names go into metrics and messages.
void check_set_name(const Value& value) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c > 127;
  };
  if (value.name.empty() || value.name.size() > 64 || !std::ranges::all_of(value.name, allowed)) {
    value.refuse(fmt::format("'{}' cannot be the name of a set", shorten(value.name)),
                 "use up to 64 letters, digits, dots, dashes and underscores");
  }
}

// data.train or data.eval: sources, or a map of named sets.
Key sets_key(std::string key_name, std::vector<fs::path> DataSection::*sources,
             std::vector<DataSet> DataSection::*sets) {
  const auto read = [=](Job& job, const Value& value) {
    DataSection& data = job.data;
    (data.*sources).clear();
    (data.*sets).clear();
    if (value.shape != Value::Shape::kMap) {
      data.*sources = required(or_null(paths()), value);
      return;
    }
    for (const Value& entry : value.children) {
      check_set_name(entry);
      const std::vector<fs::path> own = required(paths(), entry);
      (data.*sources).insert((data.*sources).end(), own.begin(), own.end());
      (data.*sets).push_back({entry.name, own.size()});
    }
  };
  const auto write = [=](const Job& job) {
    if ((job.data.*sets).empty()) return or_null(paths()).write(job.data.*sources);
    std::vector<std::string> entries;
    auto next = (job.data.*sources).begin();
    for (const DataSet& set : job.data.*sets) {
      const auto first = std::exchange(next, next + static_cast<ptrdiff_t>(set.sources));
      entries.push_back(json_string(set.name) + ": " + paths().write({first, next}));
    }
    return fmt::format("{{{}}}", fmt::join(entries, ", "));
  };
  return {std::move(key_name), read, write};
}

}  // namespace

std::vector<Key> data_keys() {
  return {
      key("data.train", FIELD(data.train), paths()),
      sets_key("data.eval", &DataSection::eval, &DataSection::eval_sets),
      key("data.columns.prompt", FIELD(data.columns.prompt), or_null(name())),
      key("data.columns.response", FIELD(data.columns.response), or_null(name())),
      key("data.columns.text", FIELD(data.columns.text), or_null(name())),
      key("data.max_length", FIELD(data.max_length), or_auto(integer(2, kMostTokens))),
      key("data.shuffle", FIELD(data.shuffle), boolean()),
      key("data.drop_last", FIELD(data.drop_last), boolean()),
  };
}

void check_data_keys(const Job& job) {
  const Columns& c = job.data.columns;
  if (c.prompt.empty() == c.response.empty() && (c.text.empty() || c.prompt.empty())) return;
  throw InputError(job.place_of(c.prompt.empty() ? "data.columns.response" : "data.columns.prompt"),
                   "these columns do not make a sample", "name both prompt and response, or text alone");
}

}  // namespace trireme

#include "job/data_set_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/json.h"
#include "data/rows/row.h"
#include "data/rows/row_slice.h"
#include "data/rows/row_template.h"
#include "text/chat_source.h"
#include "text/jinja/template.h"

namespace trireme {
namespace {

using namespace codec;
using Shape = Value::Shape;

template <class Owner>
struct TextField {
  std::string key;
  std::string Owner::*member;
  Codec<std::string> (*type)();
};

template <class Owner>
using TextFields = std::vector<TextField<Owner>>;

TextFields<Columns> column_fields() {
  return {{"prompt", &Columns::prompt, name}, {"response", &Columns::response, name},
          {"text", &Columns::text, name},     {"messages", &Columns::messages, name},
          {"ids", &Columns::ids, name},       {"label", &Columns::label, name}};
}

TextFields<Templates> template_fields() {
  return {{"prompt", &Templates::prompt, row_template},
          {"response", &Templates::response, row_template},
          {"text", &Templates::text, row_template},
          {"row", &Templates::row, jinja_text}};
}

Codec<double> weight() { return number(1e-9, 1e15); }

template <class Owner>
Owner read_texts(const Value* map, const TextFields<Owner>& fields) {
  Owner owner;
  if (map == nullptr || map->shape == Shape::kNull) return owner;
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), [](const auto& field) { return field.key; });
  if (map->shape != Shape::kMap) map->refuse("keys with values, out of " + list_of(names));
  map->allow_only(names);
  for (const auto& [key, member, type] : fields) {
    if (const Value* value = map->find(key)) owner.*member = or_null(type()).require(*value);
  }
  return owner;
}

template <class Owner>
std::string write_texts(std::string_view key, const Owner& owner, const TextFields<Owner>& fields) {
  std::vector<std::string> entries;
  for (const auto& [field, member, type] : fields) {
    if (!(owner.*member).empty()) entries.push_back(field + ": " + type().write(owner.*member));
  }
  return entries.empty() ? "" : fmt::format(", {}: {{{}}}", key, fmt::join(entries, ", "));
}

// Names go into metrics and messages.
void check_name(const std::string& name, const Value& value, std::span<const DataSet> earlier) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c > 127;
  };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, allowed))
    value.refuse(fmt::format("'{}' cannot be the name of a set", shorten(name)),
                 "use up to 64 letters, digits, dots, dashes and underscores");
  if (name == "files" || name == "weight")
    value.refuse(fmt::format("'{}' stands where the name of a set should", name),
                 "write {NAME: {files: ..., weight: ...}}");
  if (std::ranges::count(earlier, name, &DataSet::name) > 0)
    value.refuse(fmt::format("two sets are named '{}'", name), "rename one");
}

// Appends the set's sources to `sources`.
DataSet read_set(const Value& entry, std::string set_name, bool weighted, std::vector<fs::path>& sources) {
  DataSet set{.name = std::move(set_name)};
  const Value* files = &entry;
  if (entry.shape == Shape::kMap) {
    std::vector<std::string> known = {"files", "rows", "columns", "template"};
    if (weighted) known.emplace_back("weight");
    if (entry.name.empty()) known.emplace_back("name");
    entry.allow_only(known);
    files = entry.find("files");
    if (files == nullptr)
      entry.refuse("the set names no files", "add files: with a file, a folder, a glob or a list of them");
    if (const Value* value = entry.find("name")) set.name = name().require(*value);
    if (const Value* value = entry.find("weight")) set.weight = weight().require(*value);
    if (const Value* value = entry.find("rows")) set.rows = or_null(row_slice()).require(*value);
    set.columns = read_texts(entry.find("columns"), column_fields());
    set.templates = read_texts(entry.find("template"), template_fields());
    check_columns(set.columns, set.templates, entry.place);
  }
  const std::vector<fs::path> own = paths().require(*files);
  sources.insert(sources.end(), own.begin(), own.end());
  set.sources = own.size();
  return set;
}

void read_sets(const Value& value, bool trains, std::vector<fs::path>& sources, std::vector<DataSet>& sets) {
  sources.clear();
  sets.clear();
  if ((value.shape != Shape::kMap && value.shape != Shape::kNestedList) || value.children.empty()) {
    sources = (trains ? paths() : or_null(paths())).require(value);
    return;
  }
  for (const Value& entry : value.children) {
    DataSet set = read_set(entry, value.shape == Shape::kMap ? entry.name : fmt::format("set{}", sets.size() + 1),
                           trains, sources);
    check_name(set.name, entry, sets);
    if (!sets.empty() && (set.weight > 0) != (sets.front().weight > 0))
      entry.refuse("some sets have a weight, and some have none", "give each a weight, or none of them");
    sets.push_back(std::move(set));
  }
}

std::string write_sets(const std::vector<fs::path>& sources, const std::vector<DataSet>& sets) {
  if (sets.empty()) return or_null(paths()).write(sources);
  std::vector<std::string> entries;
  auto next = sources.begin();
  for (const DataSet& set : sets) {
    const std::string files = paths().write({next, next + static_cast<ptrdiff_t>(set.sources)});
    next += static_cast<ptrdiff_t>(set.sources);
    const std::string more = (set.weight > 0 ? ", weight: " + weight().write(set.weight) : "") +
                             (set.rows.empty() ? "" : ", rows: " + json_string(set.rows)) +
                             write_texts("columns", set.columns, column_fields()) +
                             write_texts("template", set.templates, template_fields());
    entries.push_back(json_string(set.name) + ": " +
                      (more.empty() ? files : fmt::format("{{files: {}{}}}", files, more)));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

}  // namespace

Key train_sets_key() {
  return {"data.train",
          [](Job& job, const Value& value) { read_sets(value, true, job.data.train, job.data.train_sets); },
          [](const Job& job) { return write_sets(job.data.train, job.data.train_sets); },
          "a file, a folder, a glob or a URL, a list of them, or named sets"};
}

Key eval_sets_key() {
  return {"data.eval", [](Job& job, const Value& value) { read_sets(value, false, job.data.eval, job.data.eval_sets); },
          [](const Job& job) { return write_sets(job.data.eval, job.data.eval_sets); },
          "null, or what data.train takes"};
}

Codec<std::string> row_template() {
  return {R"(a text in quotes, such as "Question: {question}\nAnswer:")",
          [](const Value& value) -> std::optional<std::string> {
            try {
              const RowTemplate parsed(value.text);
              if (parsed.parts.empty()) return std::nullopt;
              if (parsed.parts.front().column.empty())
                value.refuse(fmt::format("{} names no column, so every row would be the same", value.shown()),
                             "write a column as {NAME}");
            } catch (const BadRow& bad) {
              value.refuse(bad.problem, bad.remedy);
            }
            return value.text;
          },
          json_string};
}

Codec<std::string> jinja_text() {
  return {"a Jinja template in quotes",
          [](const Value& value) -> std::optional<std::string> {
            if (!is_jinja(value.text)) return std::nullopt;
            const jinja::Template parsed(value.text, value.place);
            return value.text;
          },
          json_string};
}

Codec<std::string> row_slice() {
  return {R"(a slice of rows or of whole percents, such as ":1000" or "95%:")",
          [](const Value& value) -> std::optional<std::string> {
            // Without quotes, YAML takes `95%:` for a map.
            const bool open_end = value.shape == Shape::kMap && value.children.size() == 1 &&
                                  value.children.front().shape == Shape::kNull;
            const std::string text = open_end ? value.children.front().name + ":" : value.text;
            return RowSlice::parse(text) ? std::optional(text) : std::nullopt;
          },
          json_string};
}

void check_columns(const Columns& columns, const Templates& templates, std::string_view place) {
  const auto given = [](const std::string& one, const std::string& other = "") {
    return (one.empty() ? 0 : 1) + (other.empty() ? 0 : 1);
  };
  const int prompts = given(columns.prompt, templates.prompt);
  const int responses = given(columns.response, templates.response);
  const int others = given(columns.text, templates.text) + given(columns.messages, columns.ids);
  // Beside a template, the response's column may be left to be detected.
  const bool pair = prompts == 1 && (responses == 1 || (responses == 0 && !templates.prompt.empty()));
  if (prompts + responses == 0 ? others <= 1 : pair && others == 0) return;
  throw InputError(
      place, "these columns do not make a sample",
      "name both prompt and response, or one of text, messages and ids; give each as a column or as a template");
}

}  // namespace trireme

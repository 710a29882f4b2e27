#include "job/codecs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/json.h"
#include "base/json_writer.h"
#include "store/model_source.h"
#include "store/remote_files.h"

namespace trireme::codec {
namespace {

constexpr std::string_view kPerRank = "/rank";

// YAML 1.1 readers, such as Python's, take 2e-05 for a string unless it has a dot.
std::string yaml_number(double value) {
  std::string text = fmt::format("{}", value);
  if (const size_t e = text.find('e'); e != std::string::npos && text.find('.') == std::string::npos)
    text.insert(e, ".0");
  return text;
}

std::string with_suffix(std::string_view pattern) {
  return json_text({{"type", "string"}, {"pattern", fmt::format("^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?{}$", pattern)}});
}

// To some YAML readers, 2e-5 is a string.
template <class Number>
ValueType numbers(const char* type, Number least, Number most) {
  return {.forms = {json_text({{"type", type}, {"minimum", least}, {"maximum", most}}), with_suffix("")}};
}

bool is_text(const std::string& text) { return !text.empty() && text.find('\0') == std::string::npos; }

// Not normalised by its spelling, since "link/.." is not always the link's own folder.
fs::path resolved(const Value& value, const std::string& text) {
  const fs::path path = fs::absolute(value.folder / expand_home(text));
  std::error_code error;
  if (text.starts_with('$') && !fs::exists(path, error)) {
    value.refuse(fmt::format("'{}' starts with a variable, and those are not expanded", shorten(text)),
                 "give the key on the command line, where the shell expands it");
  }
  const fs::path parent = fs::weakly_canonical(path.parent_path(), error);
  return error ? path : (parent / path.filename()).lexically_normal();
}

// Refuses a URL of any other kind.
bool is_accepted_url(const Value& value, const std::string& text, const std::vector<std::string>& schemes) {
  if (!is_url(text)) return false;
  if (std::ranges::any_of(schemes, [&](const std::string& scheme) { return text.starts_with(scheme); })) return true;
  value.refuse(
      fmt::format("'{}' is a kind of URL that this key does not take", shorten(text)),
      schemes.empty() ? "give a local path" : "give a local path, or a URL that starts with " + list_of(schemes, "or"));
}

}  // namespace

Codec<bool> boolean() {
  auto codec = choice<bool>({{"true", true},
                             {"false", false},
                             {"True", true},
                             {"False", false},
                             {"TRUE", true},
                             {"FALSE", false},
                             {"yes", true},
                             {"no", false},
                             {"on", true},
                             {"off", false}});
  codec.expected = "true or false";
  codec.type = {
      {"true", "false"},
      {R"({"type": "boolean"})", R"({"enum": ["True", "False", "TRUE", "FALSE", "yes", "no", "on", "off"]})"}};
  return codec;
}

Codec<int64_t> integer(int64_t least, int64_t most) {
  return {fmt::format("a whole number from {} to {}", least, format_count(most)),
          [=](const Value& value) -> std::optional<int64_t> {
            const auto read = parse_number(value.text);
            if (!read || *read != std::floor(*read)) return std::nullopt;
            if (*read < static_cast<double>(least) || *read > static_cast<double>(most)) return std::nullopt;
            return static_cast<int64_t>(*read);
          },
          [](int64_t held) { return std::to_string(held); }, numbers("integer", least, most)};
}

Codec<double> number(double least, double most) {
  return {fmt::format("a number from {:g} to {:g}", least, most),
          [=](const Value& value) {
            const auto read = parse_number(value.text);
            return read && *read >= least && *read <= most ? read : std::nullopt;
          },
          yaml_number, numbers("number", least, most)};
}

Codec<std::pair<double, double>> betas() {
  using Pair = std::pair<double, double>;
  return {"two numbers from 0 to below 1, as [0.9, 0.999]",
          [](const Value& value) -> std::optional<Pair> {
            if (value.items.size() != 2) return std::nullopt;
            const Pair read(parse_number(value.items[0]).value_or(-1), parse_number(value.items[1]).value_or(-1));
            if (std::min(read.first, read.second) < 0 || std::max(read.first, read.second) >= 1) return std::nullopt;
            return read;
          },
          [](const Pair& held) { return fmt::format("[{}, {}]", yaml_number(held.first), yaml_number(held.second)); },
          {.forms = {R"({"type": "array", "minItems": 2, "maxItems": 2})"}}};
}

Codec<std::vector<int32_t>> token_ids() {
  using Ids = std::vector<int32_t>;
  return {"a list of token ids",
          [](const Value& value) -> std::optional<Ids> {
            if (value.shape != Value::Shape::kList) return std::nullopt;
            Ids read;
            for (const Value& item : value.children) {
              const std::optional<int64_t> id = integer(0, INT32_MAX).read(item);
              if (!id) return std::nullopt;
              read.push_back(static_cast<int32_t>(*id));
            }
            return read;
          },
          [](const Ids& held) { return fmt::format("[{}]", fmt::join(held, ", ")); }};
}

Codec<std::string> name() {
  return {"a name",
          [](const Value& value) { return is_text(value.text) ? std::optional(value.text) : std::nullopt; },
          json_string,
          {.forms = {kAnyText}}};
}

Codec<fs::path> path() {
  return {"a path",
          [](const Value& value) {
            const bool local = is_text(value.text) && !is_accepted_url(value, value.text, {});
            return local ? std::optional(resolved(value, value.text)) : std::nullopt;
          },
          [](const fs::path& held) { return json_string(held.string()); },
          {.forms = {kAnyText}}};
}

Codec<std::vector<fs::path>> paths() {
  using Paths = std::vector<fs::path>;
  return {"a file, a folder, a glob or a list of them",
          [](const Value& value) -> std::optional<Paths> {
            Paths read;
            for (const std::string& text : value.shape == Value::Shape::kList ? value.items : std::vector{value.text}) {
              if (!is_text(text)) return std::nullopt;
              read.push_back(is_accepted_url(value, text, {"s3://", "hf://"}) ? fs::path(text) : resolved(value, text));
            }
            return read.empty() ? std::nullopt : std::optional(read);
          },
          [](const Paths& held) {
            std::vector<std::string> quoted;
            for (const fs::path& each : held) quoted.push_back(json_string(each.string()));
            return quoted.size() == 1 ? quoted[0] : fmt::format("[{}]", fmt::join(quoted, ", "));
          }};
}

Codec<std::string> folder_or_hub_name() {
  return {"a folder, or a Hub name such as HuggingFaceTB/SmolLM2-135M",
          [](const Value& value) -> std::optional<std::string> {
            if (!is_text(value.text)) return std::nullopt;
            if (is_accepted_url(value, value.text, {"s3://"})) return value.text;
            const fs::path folder = resolved(value, value.text);
            std::error_code ignored;
            if (fs::exists(folder, ignored) || !looks_like_hub_name(value.text)) return folder.string();
            if (fs::is_directory(value.text, ignored)) {
              value.refuse(
                  fmt::format("{} is in the current folder, but {} does not exist", value.shown(), folder.string()),
                  "paths in a job file are relative to that file; write it so, or give it on the command line");
            }
            return value.text;
          },
          json_string,
          {.forms = {kAnyText}}};
}

Codec<std::string> folder_or_s3() {
  return {"a folder, or s3://bucket/prefix",
          [](const Value& value) -> std::optional<std::string> {
            if (!is_text(value.text)) return std::nullopt;
            return is_accepted_url(value, value.text, {"s3://"}) ? value.text : resolved(value, value.text).string();
          },
          json_string,
          {.forms = {kAnyText}}};
}

Codec<BatchSize> batch_size(bool may_be_tokens) {
  return {fmt::format("a number of samples, as 16 or 2/rank{}", may_be_tokens ? ", or of tokens, as 524288tok" : ""),
          [=](const Value& value) -> std::optional<BatchSize> {
            const bool per_rank = value.text.ends_with(kPerRank);
            const std::string text = value.text.substr(0, value.text.size() - (per_rank ? kPerRank.size() : 0));
            const auto size = Duration::parse(parse_number(text) ? text + "sp" : text);
            if (!size || size->amount < 1 || size->amount > 1e9) return std::nullopt;
            const bool in_tokens = may_be_tokens && size->unit == Duration::Unit::kTokens;
            if (size->unit != Duration::Unit::kSamples && !in_tokens) return std::nullopt;
            return BatchSize{static_cast<int64_t>(size->amount), in_tokens, per_rank};
          },
          [](const BatchSize& held) {
            return fmt::format("{}{}{}", held.count, held.in_tokens ? "tok" : "", held.per_rank ? kPerRank : "");
          },
          {.forms = {R"({"type": "integer", "minimum": 1})",
                     with_suffix(may_be_tokens ? "(sp|tok)?(/rank)?" : "(sp)?(/rank)?")}}};
}

Codec<Duration> duration(std::vector<Duration::Unit> units, bool may_be_zero) {
  const std::vector<std::string> all_examples = {"100ba (updates)",  "2ep (epochs)",        "1e9tok (tokens)",
                                                 "5000sp (samples)", "0.1dur (of the run)", "30min"};
  std::vector<std::string> examples;
  std::vector<std::string> suffixes;
  for (const Duration::Unit unit : units) {
    examples.push_back(all_examples[static_cast<size_t>(unit)]);
    suffixes.push_back(Duration{0, unit}.text().substr(1));
  }
  return {fmt::format("a duration{} with its unit, as {}", may_be_zero ? "" : " above 0", list_of(examples, "or")),
          [=](const Value& value) -> std::optional<Duration> {
            const auto read = Duration::parse(value.text == "0" ? "0ba" : value.text);
            if (!read || std::ranges::count(units, read->unit) == 0 || (read->amount == 0 && !may_be_zero))
              return std::nullopt;
            return read->unit == Duration::Unit::kShareOfRun && read->amount > 1 ? std::nullopt : read;
          },
          &Duration::text,
          {.forms = {with_suffix(fmt::format("({})", fmt::join(suffixes, "|"))),
                     may_be_zero ? R"({"enum": [0, "0"]})" : kOnlyWords}}};
}

}  // namespace trireme::codec

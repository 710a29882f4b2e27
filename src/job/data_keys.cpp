#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "data/files/byte_stream.h"
#include "job/data_set_keys.h"
#include "job/keys.h"
#include "text/chat_source.h"
#include "text/named_templates.h"

namespace trireme {
namespace {

using namespace codec;

Codec<std::string> encoding() {
  return {"an encoding that `iconv -l` lists, such as windows-1252",
          [](const Value& value) {
            return !value.text.empty() && is_known_encoding(value.text) ? std::optional(value.text) : std::nullopt;
          },
          json_string};
}

Codec<std::string> integer_type() {
  std::vector<std::pair<std::string, std::string>> types;
  for (const char* type : {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"})
    types.emplace_back(type, type);
  return choice(std::move(types));
}

Codec<ChatDate> date() {
  return {"a date such as 2024-07-26", [](const Value& value) { return parse_date(value.text); },
          [](const ChatDate& held) { return json_string(format_date(held)); }};
}

Codec<double> share_or_count() {
  Codec<double> codec = number(0, 1e15);
  codec.expected = "a fraction below 1, or a whole number of samples";
  codec.read = [read = codec.read](const Value& value) {
    const std::optional<double> amount = read(value);
    return amount && (*amount < 1 || *amount == std::floor(*amount)) ? amount : std::nullopt;
  };
  return codec;
}

Codec<int64_t> token_id() {
  Codec<int64_t> codec = integer(0, INT32_MAX);
  codec.expected = "a token id";
  return codec;
}

// A file of the same name hides a named template. Paths are absolute, so the two stay apart from here on.
Codec<fs::path> jinja_or_path() {
  Codec<fs::path> codec = path();
  codec.expected = "a name such as chatml, a path, or a Jinja template in quotes";
  codec.read = [read = codec.read](const Value& value) {
    std::error_code ignored;
    if (named_chat_template(value.text) && !fs::exists(value.folder / value.text, ignored))
      return std::optional<fs::path>(value.text);
    return is_jinja(value.text) ? std::optional<fs::path>(jinja_text().read(value)) : read(value);
  };
  return codec;
}

// A count for which `word` stands.
Codec<int64_t> or_count(const std::string& word, int64_t count, const Codec<int64_t>& inner) {
  return {word + ", or " + inner.expected,
          [=](const Value& value) { return value.text == word ? std::optional(count) : inner.read(value); },
          [=](int64_t held) { return held == count ? word : inner.write(held); }};
}

Codec<std::vector<std::string>> tokens() {
  using Texts = std::vector<std::string>;
  return {
      "a list of roles such as pad_token, of ids, or of tokens in quotes",
      [](const Value& value) { return value.shape == Value::Shape::kList ? std::optional(value.items) : std::nullopt; },
      [](Texts held) {
        std::ranges::transform(held, held.begin(), json_string);
        return fmt::format("[{}]", fmt::join(held, ", "));
      }};
}

Codec<Ignored> ignored_fields() {
  return {"extras, or a list of columns and keys of messages",
          [](const Value& value) -> std::optional<Ignored> {
            if (value.text == "extras") return Ignored{.extras = true};
            if (value.shape == Value::Shape::kList) return Ignored{value.items};
            return value.text.empty() ? std::nullopt : std::optional(Ignored{{value.text}});
          },
          [](const Ignored& held) { return held.extras ? "extras" : tokens().write(held.fields); }};
}

std::vector<Key> file_keys() {
  using enum FileFormat;
  return {
      train_sets_key(),
      eval_sets_key(),
      key("data.train_rows", FIELD(data.train_rows), or_null(row_slice())),
      key("data.eval_rows", FIELD(data.eval_rows), or_null(row_slice())),
      key("data.train_samples", FIELD(data.train_samples), or_null(integer(1, INT64_MAX / 2))),
      key("data.eval_samples", FIELD(data.eval_samples), or_null(integer(1, INT64_MAX / 2))),
      key("data.held_out", FIELD(data.held_out), share_or_count()),
      key("data.format", FIELD(data.format),
          choice<FileFormat>({{"detect", kAuto},
                              {"auto", kAuto},
                              {"json", kJson},
                              {"jsonl", kJson},
                              {"csv", kCsv},
                              {"tsv", kTsv},
                              {"text", kText},
                              {"parquet", kParquet},
                              {"arrow", kArrow},
                              {"hdf5", kHdf5},
                              {"mds", kMds}})),
      key("data.encoding", FIELD(data.encoding), or_null(encoding())),
      key("data.text_unit", FIELD(data.text_unit),
          choice<TextUnit>({{"file", TextUnit::kFile},
                            {"paragraph", TextUnit::kParagraph},
                            {"line", TextUnit::kLine},
                            {"raw_line", TextUnit::kRawLine}})),
      key("data.id_type", FIELD(data.id_type), integer_type()),
      key("data.skip_bad_rows", FIELD(data.skip_bad_rows), boolean()),
      key("data.cache", FIELD(data.cache), or_null(path())),
      key("data.version", FIELD(data.version), integer(1, ReadOptions::kLatestVersion)),
  };
}

std::vector<Key> row_keys() {
  using enum AlpacaStyle;
  return {
      key("data.columns.prompt", FIELD(data.columns.prompt), or_null(name())),
      key("data.columns.response", FIELD(data.columns.response), or_null(name())),
      key("data.columns.text", FIELD(data.columns.text), or_null(name())),
      key("data.columns.messages", FIELD(data.columns.messages), or_null(name())),
      key("data.columns.ids", FIELD(data.columns.ids), or_null(name())),
      key("data.columns.label", FIELD(data.columns.label), or_null(name())),
      key("data.template.prompt", FIELD(data.templates.prompt), or_null(row_template())),
      key("data.template.response", FIELD(data.templates.response), or_null(row_template())),
      key("data.template.text", FIELD(data.templates.text), or_null(row_template())),
      key("data.template.row", FIELD(data.templates.row), or_null(jinja_text())),
      key("data.ignore", FIELD(data.ignored), or_null(ignored_fields())),
      key("data.pair_format", FIELD(data.pair_format),
          choice<PairFormat>({{"detect", PairFormat::kAuto},
                              {"auto", PairFormat::kAuto},
                              {"chat", PairFormat::kChat},
                              {"raw", PairFormat::kRaw}})),
      key("data.alpaca", FIELD(data.alpaca),
          choice<AlpacaStyle>(
              {{"detect", kAuto}, {"auto", kAuto}, {"chat", kChat}, {"stanford", kStanford}, {"plain", kPlain}})),
      key("data.chat_template", FIELD(data.chat_template), or_null(jinja_or_path())),
      key("data.chat_fallback", FIELD(data.chat_fallback), or_null(jinja_or_path())),
      key("data.chat_prelude", FIELD(data.chat_prelude), or_null(jinja_text())),
      key("data.chat_date", FIELD(data.chat_date), or_auto(date())),
  };
}

std::vector<Key> token_keys() {
  return {
      key("data.pair_tokens", FIELD(data.tokenising.pair_tokens),
          choice<PairTokens>({{"continued", PairTokens::kContinued},
                              {"apart", PairTokens::kApart},
                              {"together", PairTokens::kTogether}})),
      key("data.chat_turns", FIELD(data.tokenising.chat_turns),
          choice<ChatTurns>({{"traced", ChatTurns::kTraced}, {"pairs", ChatTurns::kPairs}})),
      key("data.special_tokens", FIELD(data.tokenising.always_adds_special),
          choice<bool>({{"once", false}, {"always", true}})),
      key("data.special_text", FIELD(data.tokenising.special_as_text),
          choice<bool>({{"tokens", false}, {"text", true}})),
      key("data.bos", FIELD(data.tokenising.bos), or_auto(or_word("none", name()), "detect")),
      key("data.eos", FIELD(data.tokenising.eos), or_auto(or_word("none", name()), "detect")),
      key("data.targets.prompts", FIELD(data.targets.prompts_from),
          or_word("none", or_count("all", 1, integer(1, kMostTokens)))),
      key("data.targets.responses", FIELD(data.targets.last_response_only),
          choice<bool>({{"all", false}, {"last", true}})),
      key("data.targets.never", FIELD(data.targets.never), or_null(tokens())),
  };
}

std::vector<Key> sample_keys() {
  using enum LongSamples;
  return {
      key("data.max_length", FIELD(data.max_length), or_auto(or_count("model", 0, integer(2, kMostTokens)))),
      key("data.long_samples", FIELD(data.long_samples),
          choice<LongSamples>({{"detect", kAuto},
                               {"auto", kAuto},
                               {"truncate", kTruncate},
                               {"truncate_left", kTruncateLeft},
                               {"truncate_rows", kTruncateRows},
                               {"windows", kWindows},
                               {"drop", kDrop},
                               {"refuse", kRefuse}})),
      key("data.cut_end", FIELD(data.cut_end),
          choice<CutEnd>({{"none", CutEnd::kNone}, {"eos", CutEnd::kEos}, {"masked_eos", CutEnd::kMaskedEos}})),
      key("data.drop_empty", FIELD(data.drop_empty), boolean()),
      key("data.join_rows", FIELD(data.join_rows), or_null(or_count("all", INT64_MAX, integer(1, INT32_MAX)))),
      key("data.window_overlap", FIELD(data.window_overlap), integer(0, kMostTokens)),
      key("data.mask_rate", FIELD(data.mask_rate), number(1e-6, 1)),
      key("data.mask_id", FIELD(data.mask_id), or_unset(token_id())),
      key("data.special_ids", FIELD(data.special_ids), or_null(token_ids())),
      key("data.shuffle", FIELD(data.shuffle), boolean()),
      key("data.drop_last", FIELD(data.drop_last), boolean()),
  };
}

}  // namespace

std::vector<Key> data_keys() {
  std::vector<Key> all;
  for (const auto& group : {file_keys(), row_keys(), token_keys(), sample_keys()})
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

void check_data_keys(const Job& job) {
  std::string last = "data.columns";
  for (const auto& origin : job.origins) {
    if (origin.first.starts_with("data.columns.") || origin.first.starts_with("data.template.")) last = origin.first;
  }
  // The other objectives' rows may have a prompt and no response.
  Columns columns = job.data.columns;
  if (job.objective.name != ObjectiveSection::Name::kLanguageModel && !columns.prompt.empty() &&
      job.data.templates.response.empty())
    columns.response = columns.prompt;
  check_columns(columns, job.data.templates, job.place_of(last));

  const DataSection& data = job.data;
  const auto refuse_if = [&](bool contradicts, const char* key, const char* problem) {
    if (contradicts) throw InputError(job.place_of(key), problem, "remove one of the two");
  };
  const bool cuts = data.long_samples == LongSamples::kAuto || data.long_samples == LongSamples::kTruncate ||
                    data.long_samples == LongSamples::kTruncateLeft || data.long_samples == LongSamples::kTruncateRows;
  refuse_if(data.cut_end != CutEnd::kNone && data.tokenising.eos == "", "data.cut_end",
            "it needs an EOS, but data.eos is none");
  refuse_if(data.cut_end != CutEnd::kNone && (!cuts || data.join_rows > 0), "data.cut_end",
            data.join_rows > 0 ? "no sample is truncated with data.join_rows"
                               : "no sample is truncated with this data.long_samples");
  refuse_if(data.join_rows > 0 && data.long_samples != LongSamples::kAuto, "data.join_rows",
            "joined rows are cut into blocks, whatever data.long_samples says");
  refuse_if(data.join_rows > 0 && data.window_overlap > 0, "data.join_rows",
            "blocks of joined rows do not overlap as data.window_overlap says");
}

}  // namespace trireme

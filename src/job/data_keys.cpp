#include <fmt/ranges.h>

#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "data/files/byte_stream.h"
#include "job/data_set_keys.h"
#include "job/keys.h"
#include "text/chat_source.h"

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

Codec<std::optional<int64_t>> id_or_null() {
  using Id = std::optional<int64_t>;
  return or_null(Codec<Id>{"a token id",
                           [](const Value& value) {
                             const Id id = integer(0, INT32_MAX).read(value);
                             return id ? std::make_optional(id) : std::nullopt;
                           },
                           [](const Id& held) { return std::to_string(held.value_or(0)); }});
}

Codec<std::vector<int32_t>> ids() {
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

std::vector<Key> file_keys() {
  using enum FileFormat;
  return {
      train_sets_key(),
      eval_sets_key(),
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
                              {"hdf5", kHdf5}})),
      key("data.encoding", FIELD(data.encoding), or_null(encoding())),
      key("data.text_unit", FIELD(data.text_unit),
          choice<TextUnit>(
              {{"file", TextUnit::kFile}, {"paragraph", TextUnit::kParagraph}, {"line", TextUnit::kLine}})),
      key("data.skip_bad_rows", FIELD(data.skip_bad_rows), boolean()),
      key("data.cache", FIELD(data.cache), or_null(path())),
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
      key("data.template.prompt", FIELD(data.templates.prompt), or_null(row_template())),
      key("data.template.response", FIELD(data.templates.response), or_null(row_template())),
      key("data.template.text", FIELD(data.templates.text), or_null(row_template())),
      key("data.alpaca", FIELD(data.alpaca),
          choice<AlpacaStyle>(
              {{"detect", kAuto}, {"auto", kAuto}, {"chat", kChat}, {"stanford", kStanford}, {"plain", kPlain}})),
      key("data.chat_template", FIELD(data.chat_template), or_null(path())),
      key("data.chat_date", FIELD(data.chat_date), or_auto(date())),
  };
}

std::vector<Key> sample_keys() {
  using enum LongSamples;
  return {
      key("data.max_length", FIELD(data.max_length), or_auto(integer(2, kMostTokens))),
      key("data.long_samples", FIELD(data.long_samples),
          choice<LongSamples>({{"detect", kAuto},
                               {"auto", kAuto},
                               {"truncate", kTruncate},
                               {"windows", kWindows},
                               {"drop", kDrop},
                               {"refuse", kRefuse}})),
      key("data.window_overlap", FIELD(data.window_overlap), integer(0, kMostTokens)),
      key("data.mask_rate", FIELD(data.mask_rate), number(1e-6, 1)),
      key("data.mask_id", FIELD(data.mask_id), id_or_null()),
      key("data.special_ids", FIELD(data.special_ids), or_null(ids())),
      key("data.shuffle", FIELD(data.shuffle), boolean()),
      key("data.drop_last", FIELD(data.drop_last), boolean()),
  };
}

}  // namespace

std::vector<Key> data_keys() {
  std::vector<Key> all;
  for (const auto& group : {file_keys(), row_keys(), sample_keys()}) all.insert(all.end(), group.begin(), group.end());
  return all;
}

void check_data_keys(const Job& job) {
  std::string last = "data.columns";
  for (const auto& origin : job.origins) {
    if (origin.first.starts_with("data.columns.") || origin.first.starts_with("data.template.")) last = origin.first;
  }
  check_columns(job.data.columns, job.data.templates, job.place_of(last));
}

}  // namespace trireme

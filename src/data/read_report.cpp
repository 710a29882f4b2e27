#include "data/read_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.h"

namespace trireme {

void ReadReport::note(Note note) {
  if (notes.size() < kMostNotes) {
    notes.push_back(std::move(note));
  } else {
    ++more_notes;
  }
}

std::string ReadReport::json() const {
  std::vector<std::string> listed;
  listed.reserve(notes.size());
  for (const Note& each : notes)
    listed.push_back(fmt::format(R"({{"file":{},"position":{},"text":{}}})", each.file, json_string(each.position),
                                 json_string(each.text)));
  return fmt::format(R"({{"rows":{},"skipped":{},"dropped":{},"left_out":{},"empty":{},"left_over":{},)"
                     R"("unknown":{},"traits":{},"used_tokenizer":{},"found_alpaca":{},"notes":[{}],"more_notes":{}}})",
                     rows, skipped, dropped, left_out, empty, left_over, unknown, traits, used_tokenizer,
                     static_cast<int>(found_alpaca), fmt::join(listed, ","), more_notes);
}

ReadReport ReadReport::parse(std::string_view json) {
  const Json root = Json::parse(json, "its report", "remove the file");
  ReadReport report{.rows = root["rows"].integer(),
                    .skipped = root["skipped"].integer(),
                    .dropped = root["dropped"].integer(),
                    .left_out = root["left_out"].integer_or(0),
                    .empty = root["empty"].integer_or(0),
                    .left_over = root["left_over"].integer_or(0),
                    .unknown = root["unknown"].integer(),
                    .traits = static_cast<uint32_t>(root["traits"].integer()),
                    .used_tokenizer = root["used_tokenizer"].boolean(),
                    .found_alpaca = static_cast<AlpacaStyle>(root["found_alpaca"].integer()),
                    .more_notes = root["more_notes"].integer()};
  for (const Json& each : root["notes"].items())
    report.notes.push_back({each["file"].integer(), each["position"].string(), each["text"].string()});
  return report;
}

}  // namespace trireme

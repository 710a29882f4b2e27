#include "data/read_report.h"

#include <nlohmann/json.hpp>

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
  nlohmann::json listed = nlohmann::json::array();
  for (const Note& each : notes)
    listed.push_back({{"file", each.file}, {"position", each.position}, {"text", each.text}});
  const nlohmann::json all = {{"rows", rows},
                              {"skipped", skipped},
                              {"dropped", dropped},
                              {"left_out", left_out},
                              {"undesirable", undesirable},
                              {"empty", empty},
                              {"left_over", left_over},
                              {"unknown", unknown},
                              {"traits", traits},
                              {"used_tokenizer", used_tokenizer},
                              {"has_documents", has_documents},
                              {"longest_row", longest_row},
                              {"unread", unread},
                              {"template_drops", template_drops},
                              {"found_alpaca", static_cast<int>(found_alpaca)},
                              {"notes", listed},
                              {"more_notes", more_notes}};
  return all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// A member that is newer than the cache's format may be absent.
ReadReport ReadReport::parse(std::string_view json) {
  const Json root = Json::parse(json, "its report", "remove the file");
  ReadReport report{.rows = root["rows"].integer(),
                    .skipped = root["skipped"].integer(),
                    .dropped = root["dropped"].integer(),
                    .left_out = root["left_out"].integer_or(0),
                    .undesirable = root["undesirable"].integer_or(0),
                    .empty = root["empty"].integer_or(0),
                    .left_over = root["left_over"].integer_or(0),
                    .unknown = root["unknown"].integer(),
                    .traits = static_cast<uint32_t>(root["traits"].integer()),
                    .used_tokenizer = root["used_tokenizer"].boolean(),
                    .has_documents = root["has_documents"].boolean_or(false),
                    .longest_row = root["longest_row"].integer_or(0),
                    .found_alpaca = static_cast<AlpacaStyle>(root["found_alpaca"].integer()),
                    .more_notes = root["more_notes"].integer()};
  if (const Json names = root["unread"]) {
    for (const Json& name : names.items()) report.unread.insert(name.string());
  }
  if (const Json drops = root["template_drops"]) {
    for (const std::string& what : drops.keys()) report.template_drops[what] = drops[what].integer();
  }
  for (const Json& each : root["notes"].items())
    report.notes.push_back({each["file"].integer(), each["position"].string(), each["text"].string()});
  return report;
}

}  // namespace trireme

#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "data/read_options.h"

namespace trireme {

// What reading a set found, besides its samples. A token cache keeps it, so that every run can say it again.
struct ReadReport {
  struct Note {
    int64_t file = 0;      // by its number in the set, since a cache outlives the files' names
    std::string position;  // ":12" or ": row 12"
    std::string text;
  };
  static constexpr const char* kUndesirable = "labelled false, or generated and then cut short or scored 0";
  static constexpr size_t kMostNotes = 8;
  static constexpr size_t kMostUnread = 64;

  int64_t rows = 0;
  int64_t skipped = 0;      // as bad
  int64_t dropped = 0;      // as too long
  int64_t left_out = 0;     // by the job's template
  int64_t undesirable = 0;  // see kUndesirable
  int64_t empty = 0;        // rows and samples that were dropped for having nothing to learn
  int64_t left_over = 0;    // tokens of joined rows that filled no block
  int64_t unknown = 0;      // tokens
  uint32_t traits = 0;      // of ChatTrait
  bool used_tokenizer = false;
  bool has_documents = false;                     // rows that hold no answer
  int64_t longest_row = 0;                        // in tokens, among the others, before any was cut or dropped
  std::set<std::string> unread;                   // the names of fields
  std::map<std::string, int64_t> template_drops;  // the rows of which the chat template left out each kind of thing
  AlpacaStyle found_alpaca = AlpacaStyle::kAuto;  // what kAuto became, if the set has raw Alpaca rows
  std::vector<Note> notes;                        // the first of what was left out, or looks like a slip
  int64_t more_notes = 0;

  void note(Note note);
  // Whether another chat template could give other samples.
  bool depends_on_chat() const { return traits != 0 || skipped > 0 || found_alpaca != AlpacaStyle::kAuto; }

  std::string json() const;
  // Throws InputError.
  static ReadReport parse(std::string_view json);
};

}  // namespace trireme

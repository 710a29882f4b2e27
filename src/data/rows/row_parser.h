#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "data/encoding/encoding_settings.h"
#include "data/read_options.h"
#include "data/rows/cells.h"
#include "data/rows/row.h"
#include "data/rows/row_rewriter.h"
#include "data/rows/row_template.h"

namespace trireme {

// Decides what a row's columns mean. One per thread.
class RowParser {
 public:
  // Both must outlive it.
  RowParser(const ReadOptions& options, const EncodingSettings& settings);

  // Nothing if the job's template leaves the row out. Throws BadRow, or AlpacaFound.
  std::optional<Row> parse(std::string_view json);

 private:
  // Heeds the labels that no sample was made of. Returns whether they say that the row is not to be learnt.
  bool is_undesirable(Cells& cells, const Row& row, std::string_view row_jinja) const;
  Row read_named();
  // These are in objective_rows.cpp.
  Row read_for_objective();
  Row read_preference();
  Row read_preferred_chat(std::vector<std::string> chosen, std::vector<std::string> rejected);
  Row read_labelled();
  Row read_to_embed();
  // The one text of a row to classify or to embed, which `purpose` says.
  Row read_whole_text(std::string_view purpose);
  // What the row asks, with this as its response in place of any that it has. Nothing if it asks nothing.
  std::optional<Row> read_asked(const std::string& response);
  // A row that `trireme generate` wrote teaches its reply, whatever the job names as the response.
  bool is_generated(const Cells& cells) const;
  Row read_generated();
  std::string own_answer(const Row& row);
  // For a row that the job's objective cannot use.
  [[noreturn]] void refuse_kind(std::string_view needed, std::string_view remedy) const;
  // Whether the column is filled. The last that is asked for is the one that the row was found by.
  bool finds(std::string_view column);
  Row detect();
  std::optional<Row> detect_pair();
  std::string_view first_filled(std::span<const std::string_view> columns) const;
  Row read_text(std::string_view column);
  Row read_codes(std::string_view column);
  Row read_ids(std::string_view column) const;
  Row read_instruction(const std::string& response);
  // Whether the row's pair goes through the chat template. One that `is_laid_out` does only if the job says so.
  bool is_chat(bool is_laid_out);
  Row make_pair(std::string prompt, std::string response, bool as_chat);
  // Takes the turn's end off a response that spells it out, and refuses a pair that is in the chat format already.
  void check_turn_ends(std::string_view prompt, std::string& response) const;
  // A prompt that is a list of messages, and its response.
  Row read_chat(std::string_view prompt, std::string_view response);
  Row read_chat(std::string messages);
  std::string json_of(std::string_view column) const;
  std::string filled_in(const RowTemplate& text);
  std::string usual_response();

  const ReadOptions& options_;
  const EncodingSettings& settings_;
  RowTemplate prompt_;
  RowTemplate response_;
  RowTemplate text_;
  std::optional<RowRewriter> rewriter_;
  std::string rewritten_;
  Cells original_;  // before it was rewritten
  Cells cells_;
  std::string_view found_by_;
  uint32_t traits_ = 0;
  std::optional<bool> expects_chats_;
};

}  // namespace trireme

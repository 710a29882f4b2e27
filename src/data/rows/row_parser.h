#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "data/read_options.h"
#include "data/rows/cells.h"
#include "data/rows/row.h"
#include "data/rows/row_rewriter.h"
#include "data/rows/row_template.h"

namespace trireme {

// Decides what a row's columns mean. One per thread.
class RowParser {
 public:
  // The first two must outlive it. A masked model has no use for a prompt or a conversation.
  RowParser(const ReadOptions& options, std::span<const ChannelSpec> channels, bool masked_lm);

  // Nothing if the job's template leaves the row out. Throws BadRow, or AlpacaFound.
  std::optional<Row> parse(std::string_view json);

 private:
  Row read_named();
  // Whether the column is filled. The last that is asked for is the one that the row was found by.
  bool finds(std::string_view column);
  Row detect();
  std::optional<Row> detect_pair();
  std::string_view first_filled(std::span<const std::string_view> columns) const;
  Row read_text(std::string_view column);
  Row read_codes(std::string_view column);
  Row read_chat(std::string messages);
  std::string filled_in(const RowTemplate& text);
  std::string usual_response();

  const ReadOptions& options_;
  std::span<const ChannelSpec> channels_;
  bool masked_lm_;
  RowTemplate prompt_;
  RowTemplate response_;
  RowTemplate text_;
  std::optional<RowRewriter> rewriter_;
  std::string rewritten_;
  Cells cells_;
  std::string_view found_by_;
};

}  // namespace trireme

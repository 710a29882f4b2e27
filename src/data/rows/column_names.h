#pragma once

// The names by which columns are recognised.

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "data/read_options.h"

namespace trireme {

// What two spellings of a name share: "Input IDs " gives "input_ids".
std::string column_key(std::string_view name);

// In the order in which they are tried.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kUsualPairs = {{
    {"prompt", "response"},
    {"prompt", "completion"},
    {"question", "answer"},
    {"instruction", "response"},
    {"instruction", "output"},
    {"input", "output"},
    {"question", "response"},
    {"query", "response"},
    {"query", "answer"},
    {"problem", "solution"},
}};
inline constexpr std::array<std::string_view, 3> kChatColumns = {"messages", "conversations", "conversation"};
// For the rows of other objectives than imitation.
inline constexpr std::array<std::string_view, 6> kPromptColumns = {"prompt",  "question", "instruction",
                                                                   "problem", "query",    "input"};
inline constexpr std::array<std::string_view, 3> kTextColumns = {"text", "sentence", "content"};
inline constexpr std::array<std::string_view, 3> kLabelColumns = {"label", "labels", "class"};
inline constexpr std::array<std::string_view, 4> kIdColumns = {"id", "sequence_id", "_id", "idx"};
inline constexpr std::array<std::string_view, 3> kCodeColumns = {"codes", "events", "tokens"};

// Beside input_ids. The first have 1 for a real token, and the second 1 for a target.
inline constexpr std::array<std::string_view, 3> kPaddingMasks = {"attention_mask", "padding_mask", "input_mask"};
inline constexpr std::array<std::string_view, 3> kTargetMasks = {"completion_mask", "assistant_masks", "loss_mask"};
// A masked row's targets as two lists, of positions and of ids.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kTargetLists = {
    {{"masked_lm_positions", "masked_lm_ids"}, {"target_pos", "target_tokens"}}};
// Beside the input_ids of a row that was packed beforehand: each tells where its samples start.
inline constexpr std::string_view kPositionsColumn = "position_ids";
inline constexpr std::string_view kDocumentsColumn = "document_ids";
inline constexpr std::string_view kLengthsColumn = "seq_lengths";
inline constexpr std::string_view kOffsetsColumn = "cu_seqlens";
inline constexpr std::array kBorderColumns = {kPositionsColumn, kDocumentsColumn, kLengthsColumn, kOffsetsColumn};
// BERT's segment, which a row may leave out, and its other name.
inline constexpr std::string_view kSegmentColumn = "token_type_ids";
inline constexpr std::string_view kOtherSegmentColumn = "segment_ids";

// Whether the column says something about the ids of its row, whatever the model.
bool describes_ids(std::string_view name);
bool marks_borders(std::string_view name);

// Whether the Jinja spells out the column's name, as it must to read it.
bool spells_out(std::string_view jinja, std::string_view name);

// Whether the job chooses the columns, so that none are detected.
bool names_columns(const ReadOptions& options);

// Whether a table with these columns has those that the job asks for, or the usual ones.
bool names_a_sample(std::span<const std::string> names, const ReadOptions& options, RowUse use);

}  // namespace trireme

#include "data/rows/id_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/wording.h"
#include "data/rows/column_names.h"
#include "data/sample.h"

namespace trireme {
namespace {

std::vector<int64_t> per_token(const Cells& cells, std::string_view column, const Row& row) {
  std::vector<int64_t> values = cells.integers(column);
  if (values.size() == row.ids.size()) return values;
  throw BadRow{fmt::format("there are {} input_ids but {} {}", row.ids.size(), values.size(),
                           column == "labels" ? "labels" : fmt::format("entries in {}", column)),
               column == "labels" ? "give one label per token, unshifted, and -100 where a token is not a target"
                                  : "give one per token"};
}

// The first list is the tokens, and the others are the model's channels in their order.
void read_stacked(const Cells& cells, std::string_view column, std::span<const ChannelSpec> channels, Row& row) {
  row.channels = cells.lists_of_integers(column);
  row.ids = std::move(row.channels.front());
  row.channels.erase(row.channels.begin());
  if (row.channels.empty()) {
    row.channels = read_channels(cells, channels);
    return;
  }
  const bool segment_first = !channels.empty() && channels.front().column == kSegmentColumn;
  if (segment_first && row.channels.size() + 1 == channels.size())
    row.channels.insert(row.channels.begin(), read_channels(cells, channels.first(1)).front());
  if (row.channels.size() == channels.size()) return;
  throw BadRow{fmt::format("{} has {} beside the tokens, but the model has {}", column,
                           count_of(std::ssize(row.channels), "list"),
                           count_of(std::ssize(channels) - (segment_first ? 1 : 0), "further channel")),
               "name a channel for each in model.channels, in their order"};
}

// Such lists are padded with the id 0, or end at -1.
void read_target_list(const Cells& cells, std::string_view positions_column, std::string_view ids_column, Row& row) {
  const std::vector<int64_t> positions = cells.integers(positions_column);
  const std::vector<int64_t> ids = cells.integers(ids_column);
  if (positions.size() != ids.size())
    throw BadRow{fmt::format("there are {} {} but {} {}", positions.size(), positions_column, ids.size(), ids_column),
                 "give an id for each position"};
  std::vector<int64_t> labels(row.ids.size(), kNoTarget);
  for (size_t i = 0; i < ids.size() && positions[i] != -1 && ids[i] != -1; ++i) {
    if (positions[i] < 0 || positions[i] >= std::ssize(labels))
      throw BadRow{fmt::format("{}[{}] is {}, but the row has {}", positions_column, i, positions[i],
                               count_of(std::ssize(labels), "token")),
                   "count positions from 0"};
    if (ids[i] != 0) labels[positions[i]] = ids[i];
  }
  row.labels = std::move(labels);
}

void exclude_zeros(const std::vector<int64_t>& mask, Row& row) {
  row.excluded.resize(mask.size());
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i] == 0) row.excluded[i] = true;
  }
}

constexpr int64_t kBeyondTheLengths = std::numeric_limits<int64_t>::min();

// For each id, a number that changes where a sample starts.
std::vector<int64_t> read_segments(const Cells& cells, std::string_view column, const Row& row) {
  if (column == kDocumentsColumn) return per_token(cells, column, row);
  std::vector<int64_t> segments;
  if (column == kPositionsColumn) {
    const std::vector<int64_t> positions = per_token(cells, column, row);
    for (size_t i = 0; i < positions.size(); ++i)
      segments.push_back(i == 0 ? 0 : segments.back() + (positions[i] <= positions[i - 1] ? 1 : 0));
    return segments;
  }
  int64_t number = 0;
  for (const int64_t value : cells.integers(column)) {
    const int64_t before = column == kLengthsColumn ? std::ssize(segments) : 0;
    if (value < std::ssize(segments) - before || value > std::ssize(row.ids) - before) {
      throw BadRow{fmt::format("{}[{}] is {}, which does not fit the row's {}", column, number, value,
                               count_of(std::ssize(row.ids), "token")),
                   fmt::format("correct it, or set data.ignore=[{}] to take the row as one sample", column)};
    }
    segments.resize(before + value, number++);
  }
  segments.resize(row.ids.size(), kBeyondTheLengths);
  return segments;
}

// Lengths that leave tokens over may have been counted without a padding on the left, and would cut at the wrong
// places.
void require_only_padding_beyond_the_lengths(const Row& row) {
  for (size_t i = 0; i < row.segments.size(); ++i) {
    const bool is_target = (!row.labels || (*row.labels)[i] != kNoTarget) && (row.excluded.empty() || !row.excluded[i]);
    if (row.segments[i] != kBeyondTheLengths || !is_target) continue;
    throw BadRow{
        "the lengths of the row's samples end before its tokens do",
        "count padding on the left as a sample; or name the lengths in data.ignore to take the row as one sample"};
  }
}

// Padding goes by position, never by its id, which may be that of EOS. Packed samples have none.
void drop_padding(const std::vector<int64_t>& mask, std::string_view column, Row& row) {
  const auto first = std::ranges::find(mask, 1);
  const auto last = std::find_if(first, mask.end(), [](int64_t kept) { return kept != 1; });
  if (mask.size() != row.ids.size() || std::ranges::count(mask, 0) != std::ssize(mask) - (last - first)) {
    throw BadRow{fmt::format("{} is not one run of 1s between 0s, as long as input_ids", column),
                 "remove the padding and the mask"};
  }
  const auto keep = [&](auto& values) {
    if (values.size() != mask.size()) return;
    values.erase(values.begin() + (last - mask.begin()), values.end());
    values.erase(values.begin(), values.begin() + (first - mask.begin()));
  };
  keep(row.ids);
  keep(row.excluded);
  keep(row.segments);
  if (row.labels) keep(*row.labels);
  for (std::vector<int64_t>& channel : row.channels) keep(channel);
}

}  // namespace

std::vector<std::vector<int64_t>> read_channels(const Cells& cells, std::span<const ChannelSpec> channels) {
  std::vector<std::vector<int64_t>> values;
  for (const ChannelSpec& channel : channels) {
    if (channel.column != kSegmentColumn || cells.filled(kSegmentColumn)) {
      values.push_back(cells.integers(channel.column));
    } else {
      values.push_back(cells.filled(kOtherSegmentColumn) ? cells.integers(kOtherSegmentColumn)
                                                         : std::vector<int64_t>{0});
    }
  }
  return values;
}

Row read_turns(Cells& cells) {
  constexpr const char* kRemedy = R"(write each turn as {"input_ids": [the prompt's ids], "labels": [the response's]})";
  const auto ids_in = [](const Json& list) {
    std::vector<int64_t> ids;
    for (const Json& id : list.items()) ids.push_back(id.integer());
    return ids;
  };
  Row row{.kind = Row::Kind::kTurns};
  try {
    const std::string json = cells.is_list("turns") ? cells.json("turns") : cells.text("turns");
    for (const Json& turn : Json::parse(json, "turns", kRemedy).items())
      row.turns.push_back({ids_in(turn["input_ids"]), ids_in(turn["labels"])});
  } catch (const InputError& error) {
    throw BadRow{error.what(), kRemedy};
  }
  return row;
}

Row read_ids(const Cells& cells, std::string_view column, std::span<const ChannelSpec> channels, bool with_borders) {
  Row row{.kind = Row::Kind::kIds};
  if (cells.is_list_of_lists(column)) {
    read_stacked(cells, column, channels, row);
  } else {
    row.ids = cells.integers(column);
    row.channels = read_channels(cells, channels);
  }

  for (const auto& [positions, ids] : kTargetLists) {
    if (cells.has(positions)) read_target_list(cells, positions, ids, row);
  }
  if (cells.filled("labels") || cells.is_list("labels")) row.labels = per_token(cells, "labels", row);
  for (const std::string_view mask : kTargetMasks) {
    if (cells.filled(mask)) exclude_zeros(per_token(cells, mask, row), row);
  }
  for (const std::string_view borders : kBorderColumns) {
    const bool is_channel = std::ranges::count(channels, borders, &ChannelSpec::column) > 0;
    if (with_borders && row.segments.empty() && !is_channel && cells.filled(borders))
      row.segments = read_segments(cells, borders, row);
  }
  const auto* const padding =
      std::ranges::find_if(kPaddingMasks, [&](std::string_view mask) { return cells.filled(mask); });
  if (padding != kPaddingMasks.end()) drop_padding(cells.integers(*padding), *padding, row);
  require_only_padding_beyond_the_lengths(row);
  return row;
}

}  // namespace trireme

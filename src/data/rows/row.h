#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/chat/chat_row.h"
#include "data/read_options.h"
#include "data/rows/class_labels.h"

namespace trireme {

// Ids that go with each token and have an embedding of their own, such as an age.
struct ChannelSpec {
  std::string column;
  int64_t size = 0;
  int64_t least = 0;  // its numbers run from this to below `size`
};

// What a reader found in one row, whatever the file's format.
struct Row {
  enum class Kind { kPromptAndResponse, kText, kChat, kIds, kCodes, kTurns };
  // A prompt and its response that are tokenised already.
  struct Turn {
    std::vector<int64_t> prompt;
    std::vector<int64_t> response;
  };

  bool has_responses() const { return kind == Kind::kPromptAndResponse || kind == Kind::kChat || kind == Kind::kTurns; }

  Kind kind = Kind::kText;
  std::string_view found_by;        // the usual name by which its kind was detected, if it was
  std::string_view passed_over;     // a column that could have made a sample of another kind
  std::vector<std::string> unread;  // columns that hold something, and were not used
  bool is_undesirable = false;      // its label says that it is not to be learnt
  bool has_empty_prompt = false;    // these two are of a pair, in whatever format
  bool has_empty_response = false;
  uint32_t traits = 0;                      // of ChatTrait
  AlpacaStyle alpaca = AlpacaStyle::kAuto;  // of a raw Alpaca row
  std::string prompt;
  std::string text;  // or the response
  ChatRow chat;
  std::vector<std::string> codes;
  std::vector<Turn> turns;
  std::vector<int64_t> ids;
  std::optional<std::vector<int64_t>> labels;
  std::vector<bool> excluded;     // for each id, or empty: whether the row forbids it as a target
  std::vector<int64_t> segments;  // for each id, or empty: the number of its sample, in a row that was packed
  // For each of the model's channels: an id for each token, or one for all.
  std::vector<std::vector<int64_t>> channels;

  std::vector<int64_t> own_class;  // from EncodingSettings::class_column

  // A preference is its chosen pair or chat, and what the rejected one has in place of `text` or of `chat.messages`.
  std::string rejected;
  float margin = 0;
  RowLabel label;
  std::string answer;  // these two are for a Prompt
  std::string json;
};

// What is wrong with a row. Whoever catches it knows the file and line, and makes it an InputError.
struct BadRow {
  std::string problem;
  std::string remedy;
};

inline BadRow not_utf8() {
  return {"the text is not valid UTF-8",
          "save the file as UTF-8, or set data.encoding to what it is, such as windows-1252"};
}

}  // namespace trireme

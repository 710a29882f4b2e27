#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "data/read_options.h"
#include "data/rows/row.h"
#include "text/tokenizer.h"

namespace trireme {

// The ids of `text`, with nothing added. Throws BadRow.
std::vector<int32_t> ids_of_text(const Tokenizer& tokenizer, std::string_view text, const Tokenising& options = {});

// Whether the ids of `text` start with those of its first `at` bytes, so that a piece may end there.
bool may_cut(const Tokenizer& tokenizer, std::string_view text, size_t at, const Tokenising& options);

// The ids with which a prompt starts: `text`, after one BOS if the tokenizer adds one. Throws BadRow.
std::vector<int32_t> encode_start(const Tokenizer& tokenizer, std::string_view text);

// Throws BadRow for a token that the model's embedding has no row for.
void check_ids(std::span<const int32_t> ids, const Tokenizer& tokenizer, int64_t vocabulary);

// The id of a token that the job's `key` names by its text. An InputError if there is none.
int32_t id_of_token(const Tokenizer& tokenizer, std::string_view text, std::string_view key);

bool starts_with(std::span<const int32_t> ids, std::span<const int32_t> start);
bool ends_with(std::span<const int32_t> ids, std::span<const int32_t> end);

}  // namespace trireme

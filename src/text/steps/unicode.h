#pragma once

// Unicode as Hugging Face `tokenizers` sees it, whichever version our own libraries know. All text is valid UTF-8.

#include <string>
#include <string_view>

#include "text/steps/rewriter.h"

namespace trireme::unicode {

bool is_whitespace(char32_t code);
bool is_numeric(char32_t code);
bool is_word_character(char32_t code);  // a letter, mark, decimal digit, connector or joiner

// BERT's classes, which go by an older version than those above.
bool is_punctuation(char32_t code);  // with ASCII's symbols
bool is_invisible(char32_t code);    // for control, format or private use, or U+FFFD; not a tab or a line end
bool is_nonspacing_mark(char32_t code);
bool is_mark(char32_t code);
bool is_ideograph(char32_t code);

bool changes_in_lower_case(char32_t code);
// It goes by the character alone, so a final sigma is not told apart.
void append_lower_case(char32_t code, std::string& text);

// From byte `at`, and back no further than `limit`.
size_t skip_whitespace(std::string_view text, size_t at);
size_t skip_whitespace_back(std::string_view text, size_t at, size_t limit);

size_t end_of_grapheme(std::string_view text, size_t begin);

// `text`, with each character that a library might put in the wrong general category exchanged for one that it will
// not. Offsets stay the same. The result views `text` or, if anything was exchanged, `storage`.
std::string_view with_settled_categories(std::string_view text, std::string& storage);

enum class NormalForm { kNfc, kNfd, kNfkc, kNfkd };

void normalize(NormalForm form, tokenization::Rewriter& text);

}  // namespace trireme::unicode

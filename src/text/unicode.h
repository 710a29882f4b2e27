#pragma once

// Unicode as Hugging Face `tokenizers` sees it, whichever version our own libraries know. All text is valid UTF-8.

#include <string>
#include <string_view>

namespace trireme::unicode {

bool is_whitespace(char32_t code);
bool is_numeric(char32_t code);
bool is_word_character(char32_t code);  // a letter, mark, decimal digit, connector or joiner

// `text`, with each character that a library might put in the wrong general category exchanged for one that it will
// not. Offsets stay the same. The result views `text` or, if anything was exchanged, `storage`.
std::string_view with_settled_categories(std::string_view text, std::string& storage);

enum class NormalForm { kNfc, kNfd, kNfkc, kNfkd };

void append_normalized(std::string_view text, NormalForm form, std::string& normalized);

}  // namespace trireme::unicode

#include "import/words.h"

#include <algorithm>
#include <cctype>
#include <sstream>

namespace trireme::import {

std::vector<std::string> words_in(const Entry& entry) {
  constexpr std::string_view kPunctuation = ",[]'\"";
  std::vector<std::string> words;
  for (std::string text : entry.texts()) {
    std::ranges::replace_if(
        text, [&](char c) { return kPunctuation.find(c) != std::string_view::npos; }, ' ');
    std::istringstream stream(text);
    for (std::string word; stream >> word;) words.push_back(word);
  }
  return words;
}

std::string in_lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace trireme::import

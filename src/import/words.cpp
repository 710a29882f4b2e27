#include "import/words.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "base/strings.h"

namespace trireme::import {

std::vector<std::string> words_in(const Entry& entry) {
  std::vector<std::string> words;
  for (const std::string& text : entry.texts()) {
    for (const std::string_view word : split(text, " \t\r\n,[]'\"")) words.emplace_back(word);
  }
  return words;
}

}  // namespace trireme::import

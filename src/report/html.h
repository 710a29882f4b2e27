#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trireme::report {

// A piece of a page. Any text becomes one by being escaped, so users' text cannot become markup by an oversight.
class Html {
 public:
  Html() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}
  // NOLINTEND(google-explicit-constructor)

  // For what this program has written itself.
  static Html trusted(std::string markup);

  Html& operator+=(const Html& more);
  friend Html operator+(Html first, const Html& second) { return first += second; }
  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

 private:
  std::string markup_;
};

// `tag` is trusted, and may have attributes: R"(div class="bar")".
Html element(std::string_view tag, const Html& contents);
// The first row is the header.
Html table(const std::vector<std::vector<Html>>& rows);

}  // namespace trireme::report

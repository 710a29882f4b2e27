#include "report/html.h"

#include <utility>

#include "base/wording.h"

namespace trireme::report {

Html::Html(std::string_view text) {
  for (const char c : printable(text)) {
    switch (c) {
      case '&': markup_ += "&amp;"; break;
      case '<': markup_ += "&lt;"; break;
      case '>': markup_ += "&gt;"; break;
      case '"': markup_ += "&quot;"; break;
      default: markup_ += c;
    }
  }
}

Html Html::trusted(std::string markup) {
  Html html;
  html.markup_ = std::move(markup);
  return html;
}

Html& Html::operator+=(const Html& more) {
  markup_ += more.markup_;
  return *this;
}

Html element(std::string_view tag, const Html& contents) {
  const std::string name(tag.substr(0, tag.find(' ')));
  return Html::trusted("<" + std::string(tag) + ">" + contents.markup() + "</" + name + ">");
}

Html table(const std::vector<std::vector<Html>>& rows) {
  Html body;
  for (const std::vector<Html>& row : rows) {
    Html cells;
    for (const Html& cell : row) cells += element(body.empty() ? "th" : "td", cell);
    body += element("tr", cells) + "\n";
  }
  return element(R"(div class="table")", element("table", body));
}

}  // namespace trireme::report

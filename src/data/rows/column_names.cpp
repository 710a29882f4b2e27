#include "data/rows/column_names.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "data/files/text_input.h"
#include "data/rows/row_template.h"

namespace trireme {
namespace {

bool has_word(std::string_view text, std::string_view word) {
  const auto is_inner = [&](size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  if (without_blanks(word).empty()) return false;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if ((at == 0 || !is_inner(at - 1)) && !is_inner(at + word.size())) return true;
  }
  return false;
}

}  // namespace

std::string column_key(std::string_view name) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  std::string key(name);
  for (size_t at = key.find(kNoBreakSpace); at != std::string::npos && key.size() <= kLongestColumnName;
       at = key.find(kNoBreakSpace))
    key.replace(at, kNoBreakSpace.size(), " ");
  key = std::string(without_blanks(key));
  for (char& c : key) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    if (c == ' ' || c == '-') c = '_';
  }
  return key;
}

bool describes_ids(std::string_view name) {
  const std::string key = column_key(name);
  return key == "labels" || key == kOtherSegmentColumn ||
         std::ranges::count(kPaddingMasks, key) + std::ranges::count(kTargetMasks, key) > 0 ||
         std::ranges::any_of(kTargetLists, [&](const auto& pair) { return key == pair.first || key == pair.second; });
}

bool marks_borders(std::string_view name) { return std::ranges::count(kBorderColumns, column_key(name)) > 0; }

bool spells_out(std::string_view jinja, std::string_view name) {
  return has_word(jinja, name) || has_word(jinja, column_key(name));
}

bool names_columns(const ReadOptions& options) {
  return options.columns != Columns{.label = options.columns.label} ||
         options.templates != Templates{.row = options.templates.row};
}

bool names_a_sample(std::span<const std::string> names, const ReadOptions& options, RowUse use) {
  if (const std::string& jinja = options.templates.row; !jinja.empty())
    return std::ranges::any_of(names, [&](const std::string& name) { return spells_out(jinja, name); });

  std::vector<std::string> keys(names.size());
  std::ranges::transform(names, keys.begin(), column_key);
  const auto has = [&](std::string_view name) { return std::ranges::count(keys, column_key(name)) > 0; };
  if (has("chosen") && has("rejected")) return true;
  if (!names_columns(options)) {
    if (use == RowUse::kPrompts && std::ranges::any_of(kPromptColumns, has)) return true;
    if (use == RowUse::kTexts && std::ranges::any_of(kTextColumns, has)) return true;
    if (use == RowUse::kLabels && (std::ranges::any_of(kLabelColumns, has) || std::ranges::any_of(kTextColumns, has) ||
                                   (!options.columns.label.empty() && has(options.columns.label))))
      return true;
    return has("input_ids") || has("text") || std::ranges::any_of(kChatColumns, has) ||
           std::ranges::any_of(kCodeColumns, has) ||
           std::ranges::any_of(kUsualPairs, [&](const auto& pair) { return has(pair.first) && has(pair.second); });
  }

  const Columns& c = options.columns;
  std::vector<std::string> needed = {c.prompt, c.response, c.text, c.messages, c.ids};
  for (const std::string& text : {options.templates.prompt, options.templates.response, options.templates.text}) {
    for (const RowTemplate::Part& part : RowTemplate(text).parts) needed.push_back(part.column);
  }
  return std::ranges::all_of(needed, [&](const std::string& name) { return name.empty() || has(name); });
}

}  // namespace trireme

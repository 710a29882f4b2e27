#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/wording.h"
#include "import/import.h"
#include "job/job_file.h"

namespace trireme::import {
namespace {

// Users' text is in these, and must not end the comment.
std::string on_one_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

std::string paragraph(std::string_view text) {
  constexpr size_t kWidth = 118;
  std::string lines;
  std::string line = "#";
  std::istringstream words(on_one_line(text));
  for (std::string word; words >> word; line += " " + word) {
    if (line.size() + 1 + word.size() > kWidth && line.size() > 3) lines += std::exchange(line, "#  ") + "\n";
  }
  return lines + line + "\n";
}

std::string reason_for(const Imported& imported, const std::string& key) {
  const auto origin = imported.job.origins.find(key);
  const auto found = std::ranges::find_if(imported.assignments, [&](const Assignment& each) {
    return each.key == key || key.starts_with(each.key + ".") || each.key.starts_with(key + ".");
  });
  if (found == imported.assignments.end() || found->origin != origin->second) return "from the command line";
  return found->source + (found->source.empty() || found->comment.empty() ? "" : ": ") + found->comment;
}

}  // namespace

std::string write_imported(const Imported& imported) {
  std::string text = paragraph(fmt::format("Translated from {}, a job of {}.", imported.job.file, imported.tool));
  for (const std::string& notice : imported.notices) text += paragraph("- " + notice);
  if (!imported.idle_keys.empty())
    text += paragraph(fmt::format("- these have no effect here: {}", fmt::join(imported.idle_keys, ", ")));
  for (const Problem& obstacle : imported.obstacles)
    text += paragraph(fmt::format("To do before it trains: {}; {}", obstacle.sentence(), obstacle.remedy));

  std::vector<Setting> settings = settings_of(imported.job);
  std::erase_if(settings, [&](const Setting& setting) { return !imported.job.origins.contains(setting.key); });
  for (Setting& setting : settings) {
    const std::string reason = on_one_line(reason_for(imported, setting.key));
    if (!reason.empty()) setting.value += "  # " + reason;
  }
  return text + write_settings(settings);
}

}  // namespace trireme::import

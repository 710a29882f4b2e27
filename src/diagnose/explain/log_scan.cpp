#include "diagnose/explain/log_scan.h"

#include <algorithm>
#include <optional>

#include "diagnose/explain/stream_reader.h"

namespace trireme::diagnose {
namespace {

constexpr size_t kMostSections = 16'384;

// Composer's launcher copies a failed rank's output between "Begin global rank 2" and "End global rank 2".
std::optional<int> section_rank(const MarkedLine& line) {
  if (!line.roles.has(Role::kSection)) return std::nullopt;
  return number_after(line.body, std::ranges::find(line.matches, Role::kSection, &Match::role)->end, " ");
}

void scan(const LogFile& log, SignatureMatcher& matcher, Findings& findings) {
  LineReader reader(open_log(log));
  StreamReader whole(findings, log.name(), log.who);
  std::optional<StreamReader> section;
  const auto end_section = [&] {
    if (section) section->finish();
    section.reset();
  };
  matcher.start_anew();
  while (reader.next()) {
    MarkedLine line{.text = reader.line(), .number = reader.number(), .prefix = read_prefix(reader.line())};
    line.body = line.text.substr(line.prefix.size);
    if (is_blank(line.body)) continue;
    line.matches = matcher.find(line.body);
    for (const Match& match : line.matches) line.roles.add(match.role);

    if (const auto rank = section_rank(line); rank && findings.streams.size() < kMostSections) {
      end_section();
      section.emplace(findings, log.name(), Who{.rank = *rank});
    } else if (line.roles.has(Role::kSectionEnd)) {
      end_section();
    } else {
      (section ? *section : whole).read(line, reader);
    }
  }
  end_section();
  whole.finish();
}

}  // namespace

Findings scan_logs(std::span<const LogFile> logs) {
  Findings findings;
  SignatureMatcher matcher;
  for (const LogFile& log : logs) scan(log, matcher, findings);
  return findings;
}

}  // namespace trireme::diagnose

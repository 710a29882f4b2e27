#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace trireme {

struct LogLine {
  std::string file;
  int64_t number = 0;
  std::string text;  // without colours; it may still hold bytes that a terminal must not get
};

struct Explanation {
  std::string cause;  // an id of docs/diagnosing.md
  bool is_probable = false;
  std::string summary;
  std::vector<int> ranks;  // where it began: one, several at once, or none that the logs name
  std::vector<LogLine> evidence;
  std::string fix;
  std::vector<LogLine> survived;  // an example of each kind of error that the run outlived

  std::optional<int> rank() const { return ranks.size() == 1 ? std::optional(ranks.front()) : std::nullopt; }
};

// The first cause of one run's failure. Each path is a Trireme run's folder, any trainer's log, a folder of logs, or
// "-" for stdin. Time is linear in their size, and memory bounded.
Explanation explain(std::span<const std::string> paths);

}  // namespace trireme

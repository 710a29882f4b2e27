#pragma once

// What ranks and servers tell each other over Control, as a line of JSON each.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/machine.h"
#include "base/process.h"
#include "comm/call_record.h"
#include "supervise/ending.h"

namespace trireme {
namespace rank_report {

struct Hello {
  int rank = 0;
  std::string host;
  ProcessId process;
  MemoryLimit memory_limit{0, ""};
  std::optional<int64_t> oom_kills;
};

struct Heartbeat {
  uint64_t pulse = 0;    // changes while the rank gets anywhere
  int64_t updates = 0;   // those done
  std::string activity;  // "saving a checkpoint"; empty in an update
  std::string waiting_in;
  // Seconds for which it may be silent, and may make no progress; 0 for no limit.
  double silence_limit = 0;
  double stall_limit = 0;
  int signal = 0;  // that has asked it to stop
  int64_t resident_bytes = 0;
  std::optional<int64_t> oom_kills;
  std::vector<CallNote> calls;  // once in each long wait
};

// From rank 0, once the output folder is this run's: what a server needs to write status.json in its place.
struct Folder {
  std::string path;
  std::string details;
  bool is_claimed = true;  // until it is, a job that is refused leaves no trace there
};

// This rank cannot go on, and the others do not know.
struct Fault {
  Ending ending;
};

// The run is over, and its ending has been shown and recorded.
struct Conclusion {
  Ending ending;
};

struct Crash {
  int signal = 0;  // 0 if a library called exit()
};

}  // namespace rank_report

using Report = std::variant<rank_report::Hello, rank_report::Heartbeat, rank_report::Folder, rank_report::Fault,
                            rank_report::Conclusion, rank_report::Crash>;

std::string encode(const Report& report);
// Nothing for a line that is not one.
std::optional<Report> decode_report(const std::string& line);

// From a server. With no field set, it says only that the server is there.
struct Order {
  bool doomed = false;  // there is a fault, and the verdict will follow
  std::optional<Ending> verdict;
  std::vector<ProcessId> frozen;  // whoever shares their host wakes them, so that they can obey

  std::string encode() const;
  static Order decode(const std::string& line);
};

}  // namespace trireme

#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "supervise/ending.h"
#include "train/observer.h"

namespace trireme {

// Whether `descriptor` is a terminal that can be drawn on, and whether NO_COLOR also allows colour there.
bool is_capable_terminal(int descriptor);
bool may_colour(int descriptor);

// Writes to stdout at once. A failure is a RunError.
void print(std::string_view text);

// Stderr: the log's lines and, below them, one line of progress. A pipe gets progress as plain lines, less often.
// Each line is one write, so those of several ranks never mix.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  // For all ranks but rank 0. Errors are still shown.
  void silence() { silent_ = true; }
  // Lets ranks started from this process draw on its terminal, though they reach it through a pipe.
  void share_terminal();

  Observer observer();
  // From any thread.
  void show_ending(const Ending& ending);
  // Before anything goes to stdout, which may be the same terminal.
  void clear_progress();
  void show_share(std::string_view activity, double share);

 private:
  void show(log::Level level, std::string_view message);
  void progress(const std::string& line, bool must_show);
  void write_line(const std::string& line);
  std::string label(std::string_view word, const char* colour) const;
  static int columns();

  bool colour_;
  bool silent_ = false;
  std::atomic<bool> progress_is_drawn_ = false;
  std::chrono::steady_clock::time_point last_progress_ = std::chrono::steady_clock::now();
};

}  // namespace trireme

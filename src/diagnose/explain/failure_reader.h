#pragma once

#include <optional>

#include "diagnose/explain/findings.h"
#include "diagnose/explain/marked_line.h"

namespace trireme::diagnose {

// The failure that a line reports, and in what tone.
struct Failure {
  Match match;
  bool is_exception = false;
  bool ends_traceback = false;
  bool is_chained = false;
  bool is_warning = false;
  bool is_grave_warning = false;
  bool is_handled = false;
};

// The signature of an exception of no known kind.
const Signature* exception_signature();

// Follows Python's tracebacks through a stream, and tells a failure from a mention of one: in quoted source, in
// advice, or in a line that is known to be harmless.
class FailureReader {
 public:
  // `position` counts the stream's lines. Those with no match may be left out, unless a traceback is open.
  std::optional<Failure> read(const MarkedLine& line, int64_t position, const JobShape& job);

  bool is_in_traceback(int64_t position) const { return position - traceback_at_ <= kLongestFrame; }
  // The innermost frame of the open traceback, if `who` printed it.
  const Quote* frame_of(const Who& who) const { return who == frame_who_ && !frame_.text.empty() ? &frame_ : nullptr; }
  // Whether the stream, if it ends at `position`, ends inside a traceback that the program did not mean to outlive.
  bool is_cut_off(int64_t position) const {
    return is_in_traceback(position) && !has_raised_ && !is_handled_ && !is_ignored_;
  }
  const Quote& last_frame() const { return frame_; }

 private:
  static constexpr int64_t kLongestFrame = 14;  // in lines, as the `rich` library prints it

  void follow_traceback(const MarkedLine& line, int64_t position);
  std::optional<int> find_exception(const MarkedLine& line, int64_t position) const;

  int64_t traceback_at_ = -100;
  int64_t handled_at_ = -100;
  int64_t ignored_at_ = -100;
  int64_t chained_at_ = -100;
  bool is_handled_ = false;  // these three are of the open traceback
  bool is_ignored_ = false;
  bool is_chained_ = false;
  bool has_raised_ = true;  // false from a traceback's heading to its exception
  Quote frame_;
  Who frame_who_;
};

}  // namespace trireme::diagnose

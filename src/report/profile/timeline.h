#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "device/stopwatch.h"

namespace trireme::report {

// Where one rank's updates spend their time. The first update builds primitives and touches pages, so it is forgotten
// once a second begins.
class Timeline {
 public:
  using Time = Stopwatch::Mark;

  enum class Track {
    kUpdates,
    kCompute,        // ops, and waits for transfers
    kBeside,         // a GPU's ops on its copy streams, which overlap with those
    kCommunication,  // from a transfer's start until it has been waited for; these overlap
  };

  // All spans of one name.
  struct Kind {
    std::string name;
    Track track;
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
  };

  struct Span {
    int kind;
    double start;  // in seconds since the first update that counts began
    double seconds;
  };

  explicit Timeline(std::unique_ptr<Stopwatch> stopwatch);

  Time now() { return stopwatch_->mark(); }

  // Returns its number.
  int declare(std::string name, Track track);
  // From `start` until now. Outside an update, it does nothing. The times are read when the update ends.
  void add(int kind, Time start, double flops = 0);

  void begin_update();
  void end_update();

  const Kind& updates() const { return kinds_.front(); }
  const std::vector<Kind>& kinds() const { return kinds_; }
  // Of the first updates only, if there are many.
  const std::vector<Span>& spans() const { return spans_; }
  double origin_in_unix_seconds() const { return unix_origin_; }

 private:
  struct Unread {
    int kind;
    Time start;
    Time end;
    double flops;
  };

  std::unique_ptr<Stopwatch> stopwatch_;
  std::vector<Unread> unread_;
  std::vector<Kind> kinds_;
  std::vector<Span> spans_;
  int64_t begun_ = 0;
  bool is_updating_ = false;
  double origin_ = 0;  // on the stopwatch
  Time update_start_{};
  double unix_origin_ = 0;
};

// `limit` is the device's FLOPs per second, or 0 if it is not known.
std::string profile_as_text(const Timeline& timeline, double limit);
std::string profile_as_json(const Timeline& timeline, double limit);
// In the Trace Event format, which Perfetto opens. Those of several ranks share a clock, as far as their hosts do.
std::string trace_of(const Timeline& timeline, int rank);

}  // namespace trireme::report

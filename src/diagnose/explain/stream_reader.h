#pragma once

#include <array>

#include "diagnose/explain/event_store.h"
#include "diagnose/explain/failure_reader.h"
#include "diagnose/explain/line_reader.h"
#include "diagnose/explain/progress.h"

namespace trireme::diagnose {

// Turns the lines of one stream into its events.
class StreamReader {
 public:
  // Adds the stream to `findings`.
  StreamReader(Findings& findings, const std::string& file, const Who& who);

  // `reader` stands at `line`.
  void read(const MarkedLine& line, const LineReader& reader);
  void finish();

 private:
  // A message that counts only if it keeps coming.
  struct Streak {
    Event first;
    int repeats = 0;
    int64_t losses = 0;  // how many finite ones had been reported at its last repeat
  };

  void complete_last_events(const MarkedLine& line, bool is_failure);
  void attach_remedy(const MarkedLine& line);
  void follow_entries(const MarkedLine& line);
  void follow_progress(const MarkedLine& line, bool is_failure);
  void follow_finish(const MarkedLine& line);
  void follow_activity(const MarkedLine& line);
  void follow_streak(const MarkedLine& line, const Match& match);
  void keep_activity();
  void keep_cut_off_traceback();
  bool is_broken(const Streak& streak) const;
  void record(const MarkedLine& line, const LineReader& reader, const Failure& failure);
  Who author_of(const MarkedLine& line, const Match& match) const;
  void fill(Event& event, const MarkedLine& line, const Match& match) const;

  Findings& findings_;
  int index_;
  Stream& stream_;
  EventStore store_;
  FailureReader failures_;
  ProgressReader progress_;

  Who entry_;  // whose error a launcher is quoting
  int64_t entry_at_ = 0;
  Event activity_;  // the latest since the last step, if it has a signature
  std::array<Streak, 2> streaks_;
  int64_t losses_ = 0;
  int64_t steps_at_frame_ = 0;  // of the last frame of a traceback
  bool may_go_on_ = false;      // what was finished may have been something else
};

}  // namespace trireme::diagnose

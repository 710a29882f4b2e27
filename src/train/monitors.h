#pragma once

#include <vector>

#include "base/json_writer.h"
#include "job/job.h"

namespace trireme {

// The speed of recent updates, and what the job's `metrics` keys add to an update's record.
class Monitors {
 public:
  struct Work {
    double updates = 0;
    double samples = 0;
    double tokens = 0;
    double seconds = 0;
  };

  explicit Monitors(const Job& job);

  void add(const Work& update);

  double tokens_per_second() const { return fading_.tokens / fading_.seconds; }
  double seconds_for(int64_t updates) const { return static_cast<double>(updates) * fading_.seconds / fading_.updates; }
  // Adds those that the job asks for.
  void add_fields(int64_t updates_left, JsonValue& record) const;

 private:
  const Job& job_;
  Work fading_;               // sums in which earlier updates count less and less
  std::vector<Work> window_;  // a ring
  int64_t added_ = 0;
};

}  // namespace trireme

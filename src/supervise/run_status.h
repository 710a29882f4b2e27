#pragma once

// status.json and events.jsonl: how a run stands, and what has happened to it besides training.

#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "supervise/ending.h"

namespace trireme {

inline constexpr int kRunFormatVersion = 1;

struct RunStatus {
  std::optional<Ending> ending;  // none while it runs
  int64_t last_update = 0;
  int64_t updates = 0;
  int64_t skipped_not_finite = 0;
  int64_t skipped_no_targets = 0;
  std::optional<double> loss;
  std::optional<double> eval_loss;      // of the weights in model/, once that is written
  std::optional<int64_t> model_update;  // after which those weights stood
  std::optional<double> eval_score;     // as `eval_loss`
  int64_t evaluations_without_gain = 0;
  std::optional<int64_t> resumed_from;
  std::string checkpoint;  // the newest
  std::string best_checkpoint;
  int64_t failed_saves = 0;
  double startup_seconds = 0;
  std::vector<JsonValue> data_sets;
  std::vector<JsonValue> rank_memory;

  // A JSON object of all fields but the ending and the last update, which a WatchdogServer knows better.
  std::string details() const;
  std::string json() const;
};

void write_status(const fs::path& output, const RunStatus& status);
// Takes a little of the disk now, so that the status can be written when it is full.
void reserve_room_for_status(const fs::path& output);

// Appends a line to events.jsonl, if it can. `fields` is an object.
void record_event(const fs::path& output, std::string_view name, int64_t step, const JsonValue& fields);

enum class Standing {
  kProvisional,  // true if the run is killed now; it never replaces an ending that this process has written
  kIfNoOther,    // from a rank that may be the one cut off
  kFinal,
};

// write_status for those who stand in for rank 0. It neither throws nor waits more than two seconds for the disk.
void record_verdict(const fs::path& output, const Ending& verdict, int64_t last_update, const std::string& details,
                    Standing standing);

}  // namespace trireme

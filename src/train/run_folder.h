#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "export/inventory.h"
#include "job/job.h"
#include "report/tensorboard.h"
#include "step/step.h"
#include "supervise/run_status.h"
#include "supervise/watchdog.h"
#include "train/checkpoint/checkpoint_store.h"
#include "train/checkpoint/manifest.h"
#include "train/prefix_lease.h"

namespace trireme {

// The output folder of a run, which only rank 0 holds.
class RunFolder {
 public:
  // Refuses a folder that a live run holds, or whose files are not a run's. It creates and changes nothing yet.
  RunFolder(const Job& job, bool overwrite, Watchdog& watchdog);

  // The job whose results it holds, unless they are to be overwritten.
  const std::optional<JobRecord>& earlier_record() const { return earlier_record_; }
  // The earlier run's status.json, if that wrote its model; and if `updates` are given, after that many,
  // or sooner because its `patience` ran out.
  std::optional<std::string> finished_status(std::optional<int64_t> updates, int64_t patience) const;
  bool tells_of_success() const;
  // What status.json says of the weights in model/, which stay until an export replaces them.
  RunStatus status_of_model() const;
  // Whether a run has been here or in `store` that has a checkpoint, and has neither finished nor diverged.
  static bool holds_unfinished_run(const fs::path& output, const CheckpointStore& store);

  // For export.lora=both: refuses a disk that cannot take the merged model, and an adapter/ that is the user's.
  void require_room_for_both(int64_t model_bytes) const;

  // Refuses an input of the job that the run would remove or replace.
  void refuse_to_remove(const fs::path& input) const;
  // Creates it if need be. To overwrite, it removes the earlier run's own files, and its checkpoints in `store`; see
  // CheckpointStore::remove for `source_files`. Checkpoints of another output folder's run are refused.
  void claim(const Job& resolved, CheckpointStore& store, std::span<const std::string> source_files);
  Inventory& inventory() { return *inventory_; }
  // Writes job.yaml and the record, and drops the metrics from after `state`, so that each step stands once.
  void start_from(const RunState& state, const Job& resolved, const JobRecord& record);

  // A failure to write is only a warning.
  void record_update(int64_t step, const UpdateResult& result, double learning_rate, int64_t tokens, double epoch,
                     double seconds, const JsonValue& more_fields);
  void record_evaluation(int64_t step, const std::string& set, const JsonValue& fields);
  // From what the folder holds. A failure is only a warning.
  void write_report() const;
  // Makes the metrics durable if it can, from any thread. Throws if another run has taken a folder over. For a save
  // to the fallback, it does not wait for the store that has refused.
  void secure(bool for_fallback);

  static fs::path model_path(const fs::path& output) { return output / "model"; }
  static fs::path adapter_path(const fs::path& output) { return output / "adapter"; }
  static fs::path log_path(const fs::path& output, int rank);
  // checkpoint.folder, or its default.
  static std::string store_location(const Job& job);
  // With a fallback in the output folder, if checkpoint.folder is given.
  static CheckpointStore store_of(const Job& job);

 private:
  void take_leases(bool creating);
  void take_prefix_lease();
  std::function<void()> on_loss_of(const std::string& location);
  void refuse_others_checkpoints(const CheckpointStore& store) const;
  void record(const std::string& line);
  void try_tensorboard(const std::function<void()>& write);

  const Job job_;
  bool overwrite_;
  Watchdog& watchdog_;
  std::map<fs::path, Lease> leases_;
  std::optional<PrefixLease> prefix_lease_;
  std::optional<Inventory> inventory_;
  std::optional<JobRecord> earlier_record_;
  bool had_status_ = false;
  std::optional<File> metrics_;
  int64_t metrics_bytes_ = 0;  // of its whole lines
  bool metrics_fail_ = false;
  std::optional<report::TensorBoard> tensorboard_;
};

}  // namespace trireme

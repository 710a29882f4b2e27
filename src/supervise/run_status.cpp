#include "supervise/run_status.h"

#include <future>
#include <mutex>
#include <thread>

namespace trireme {
namespace {

constexpr const char* kSpare = ".trireme-spare";

std::mutex status_mutex;
bool ending_is_written = false;

std::string status_json(const std::optional<Ending>& ending, int64_t last_update, const std::string& details) {
  JsonValue status = {{"format", "trireme-run"}, {"format_version", kRunFormatVersion}};
  const JsonValue how = ending.value_or(Ending()).json();
  for (const auto& [key, value] : how.items()) status[key] = ending ? value : JsonValue();
  status["last_update"] = last_update;
  status.update(JsonValue::parse(details));
  return json_text(status);
}

bool holds_an_ending(const fs::path& output) {
  try {
    return static_cast<bool>(Json::read(output / "status.json", "unused")["exit_status"]);
  } catch (const InputError&) {
    return false;
  }
}

void write(const fs::path& output, const std::optional<Ending>& ending, int64_t last_update, const std::string& details,
           Standing standing) {
  const std::scoped_lock lock(status_mutex);
  if (standing == Standing::kProvisional ? ending_is_written
                                         : standing == Standing::kIfNoOther && holds_an_ending(output))
    return;
  const bool ends = ending && standing != Standing::kProvisional;
  std::error_code ignored;
  fs::create_directories(output, ignored);
  if (ends) fs::remove(output / kSpare, ignored);
  write_file_atomically(output / "status.json", status_json(ending, last_update, details) + "\n");
  ending_is_written = ends;
  if (ends) record_event(output, "end", last_update, ending->json());
}

}  // namespace

std::string RunStatus::details() const {
  return json_text({{"updates", updates},
                    {"loss", or_null(loss)},
                    {"eval_loss", or_null(eval_loss)},
                    {"eval_score", or_null(eval_score)},
                    {"evaluations_without_gain", evaluations_without_gain},
                    {"model_update", or_null(model_update)},
                    {"skipped_not_finite", skipped_not_finite},
                    {"skipped_no_targets", skipped_no_targets},
                    {"resumed_from", or_null(resumed_from)},
                    {"checkpoint", null_if_empty(checkpoint)},
                    {"best_checkpoint", null_if_empty(best_checkpoint)},
                    {"failed_saves", failed_saves},
                    {"startup_seconds", to_three_places(startup_seconds)},
                    {"data", data_sets},
                    {"ranks", rank_memory}});
}

std::string RunStatus::json() const { return status_json(ending, last_update, details()); }

void write_status(const fs::path& output, const RunStatus& status) {
  write(output, status.ending, status.last_update, status.details(), Standing::kFinal);
}

void reserve_room_for_status(const fs::path& output) {
  File(output / kSpare, File::Mode::kReplace).write(std::string(16 << 10, ' '));
}

void record_event(const fs::path& output, std::string_view name, int64_t step, const JsonValue& fields) {
  const double now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  JsonValue event = {{"event", name}, {"time", to_three_places(now)}, {"step", step}};
  event.update(fields);
  try {
    File(output / "events.jsonl", File::Mode::kAppend).write(json_line(event));
  } catch (const Error&) {
    // It is often a full disk that is being recorded.
  }
}

void record_verdict(const fs::path& output, const Ending& verdict, int64_t last_update, const std::string& details,
                    Standing standing) {
  if (output.empty()) return;
  // The task keeps any exception to itself.
  std::packaged_task<void()> task([=] { write(output, verdict, last_update, details, standing); });
  const std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  done.wait_for(std::chrono::seconds(2));
}

}  // namespace trireme

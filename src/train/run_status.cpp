#include "train/run_status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>
#include <mutex>
#include <thread>

namespace trireme {
namespace {

constexpr const char* kSpare = ".trireme-spare";

std::mutex status_mutex;
bool ending_is_written = false;

std::string status_json(const std::optional<Ending>& ending, int64_t last_update, const std::string& details) {
  constexpr const char* kRunning =
      R"("exit_status":null,"cause":null,"cause_id":null,"fix":null,"rank":null,"may_pass":null)";
  return fmt::format(R"({{"format":"trireme-run","format_version":{},{},"last_update":{},{}}})", kRunFormatVersion,
                     ending ? ending->json_fields() : kRunning, last_update, details);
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
  if (ends) record_event(output, "end", fmt::format(R"("step":{},{})", last_update, ending->json_fields()));
}

}  // namespace

std::string RunStatus::details() const {
  const auto number = [](const std::optional<double>& value) { return value ? json_number(*value) : "null"; };
  const auto text = [](const std::string& value) { return value.empty() ? "null" : json_string(value); };
  return fmt::format(
      R"("updates":{},"loss":{},"eval_loss":{},"model_update":{},"skipped_not_finite":{},"skipped_no_targets":{},"resumed_from":{},)"
      R"("checkpoint":{},"best_checkpoint":{},"failed_saves":{},"startup_seconds":{:.3f},"data":[{}],"ranks":[{}])",
      updates, number(loss), number(eval_loss), model_update ? std::to_string(*model_update) : "null",
      skipped_not_finite, skipped_no_targets, resumed_from ? std::to_string(*resumed_from) : "null", text(checkpoint),
      text(best_checkpoint), failed_saves, startup_seconds, fmt::join(data_sets, ","), fmt::join(rank_memory, ","));
}

std::string RunStatus::json() const { return status_json(ending, last_update, details()); }

void write_status(const fs::path& output, const RunStatus& status) {
  write(output, status.ending, status.last_update, status.details(), Standing::kFinal);
}

void reserve_room_for_status(const fs::path& output) {
  File(output / kSpare, File::Mode::kReplace).write(std::string(16 << 10, ' '));
}

void record_event(const fs::path& output, std::string_view name, std::string_view fields) {
  const double now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  try {
    File(output / "events.jsonl", File::Mode::kAppend)
        .write(fmt::format("{{\"event\":\"{}\",\"time\":{:.3f},{}}}\n", name, now, fields));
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

#include "cli/long_run.h"

#include <algorithm>

#include "train/checkpoint/checkpoint_store.h"

namespace trireme::test {

fs::path LongRun::checkpoint(int64_t update, const std::string& output) const {
  return folder_ / output / "checkpoints" / CheckpointStore::name_of(update);
}

std::vector<int64_t> LongRun::checkpoints(const std::string& output) const {
  std::vector<int64_t> updates;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / output / "checkpoints")) {
    if (entry.is_directory()) updates.push_back(std::stoll(entry.path().filename().string().substr(7)));
  }
  std::ranges::sort(updates);
  return updates;
}

void LongRun::rewind_to(int64_t update, const std::string& output) const {
  for (const int64_t each : checkpoints(output)) {
    if (each > update) fs::remove_all(checkpoint(each, output));
  }
  fs::remove_all(folder_ / output / "model");
  folder_.write(output + "/status.json", R"({"format":"trireme-run","format_version":1,"exit_status":null})");
}

::testing::AssertionResult LongRun::same_bits(const std::string& a, const std::string& b) const {
  const auto history = [&](const std::string& output) {
    std::string text;
    for (const Json& step : events("step", output)) {
      for (const char* key : {"step", "loss", "grad_norm", "lr", "tokens", "targets"}) text += step[key].shown() + " ";
      text += "\n";
    }
    for (const Json& evaluation : events("eval", output))
      text += evaluation["step"].shown() + " " + evaluation["loss"].shown() + "\n";
    return text;
  };
  if (history(a) != history(b))
    return ::testing::AssertionFailure() << a << ":\n" << history(a) << b << ":\n" << history(b);
  return weights(a) == weights(b) ? ::testing::AssertionSuccess()
                                  : ::testing::AssertionFailure() << "the weights differ";
}

::testing::AssertionResult LongRun::resumes_exactly(const Words& changes) const {
  const int64_t updates = std::ssize(events("step")) + 3;
  for (const char* output : {"out", "unbroken"}) {
    if (const auto ran = run(job(updates, output) + changes).exited(0); !ran) return ran;
  }
  return same_bits("out", "unbroken");
}

}  // namespace trireme::test

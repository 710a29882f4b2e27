#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/process.h"
#include "support/fixtures.h"

namespace trireme::test {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Outcome {
  int status;
  std::string out;
  std::string err;

  Json json() const { return Json::parse(out, "stdout", err); }
  // It exited with `wanted`, and stderr holds all of `parts`.
  ::testing::AssertionResult exited(int wanted, std::initializer_list<std::string_view> parts = {}) const;
};

std::vector<Json> json_lines(const std::string& text);

// A command that is running. Whatever is left of it is killed when this goes.
class Process {
 public:
  Process(const Words& command, const fs::path& folder, int terminal = -1);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // It and all that it has started, also those that it has abandoned.
  std::vector<ProcessId> family() const;
  std::optional<ProcessId> rank(int number) const;
  void signal(int number) const;

  bool is_running();
  // Whether `condition` came true while it ran. Like `wait`, it gives up only after what must be a hang.
  bool await(const std::function<bool()>& condition);
  Outcome wait();
  std::string err() const { return read_file(streams_ / "err"); }

 private:
  TempFolder streams_;
  int pid_ = 0;
  std::optional<int> status_;
};

// Runs the real program as a user would, in a folder of its own and with no network.
class Program : public ::testing::Test {
 protected:
  Program();

  static std::string path();
  Outcome run(const Words& arguments) const { return run_command(Words{path()} + arguments); }
  Outcome run_command(const Words& command) const;
  Process start(const Words& arguments) const { return {Words{path()} + arguments, folder_.path()}; }
  // The words that start the program as this many ranks under MPI's own launcher, with no supervisor.
  static Words launcher(int ranks);
  // With stdin and stderr on a terminal of 100 columns.
  Outcome run_in_terminal(const Words& arguments) const;

  // `command` on the golden job, with one of the golden models, into `output`.
  static Words golden_job(const std::string& command, const std::string& output = "out",
                          const std::string& model = "llama3_2");
  // Writes a model folder with only a config: a tiny Llama, and then `more`.
  fs::path write_config(const std::string& more) const;

  std::vector<Json> events(const std::string& kind, const std::string& output = "out") const;
  // Waits until the run has made this many updates.
  bool reaches(Process& process, int64_t update, const std::string& output = "out") const;
  Json status(const std::string& output = "out") const { return json(output + "/status.json"); }
  Json json(const std::string& file) const { return Json::read(folder_ / file, "unused"); }
  bool has(const std::string& file) const { return fs::exists(folder_ / file); }
  // Whether stdout has all of out/status.json, and that folder's path.
  bool prints_status(const Outcome& outcome) const;
  std::string weights(const std::string& output = "out") const {
    return read_file(folder_ / output / "model/model.safetensors");
  }

  TempFolder folder_;

 private:
  ScopedVariable offline_{"HF_HUB_OFFLINE", "1"};
  ScopedVariable no_gpus_{"CUDA_VISIBLE_DEVICES", ""};
  ScopedVariable cache_;
  ScopedVariable data_cache_;
};

}  // namespace trireme::test

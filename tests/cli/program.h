#pragma once

#include <string>
#include <vector>

#include "base/json.h"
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

// Runs the real program as a user would, in a folder of its own and with no network.
class Program : public ::testing::Test {
 protected:
  Program();

  static std::string path();
  Outcome run(const Words& arguments) const { return run_command(Words{path()} + arguments); }
  Outcome run_command(const Words& command) const;
  // With stderr on a terminal of 100 columns.
  Outcome run_in_terminal(const Words& arguments) const;

  // `command` on the golden job, with one of the golden models, into `output`.
  static Words golden_job(const std::string& command, const std::string& output = "out",
                          const std::string& model = "llama3_2");
  // Writes a model folder with only a config: a tiny Llama, and then `more`.
  fs::path write_config(const std::string& more) const;

  std::vector<Json> events(const std::string& kind, const std::string& output = "out") const;
  Json status(const std::string& output = "out") const {
    return Json::read(folder_ / output / "status.json", "unused");
  }
  std::string weights(const std::string& output = "out") const {
    return read_file(folder_ / output / "model/model.safetensors");
  }

  TempFolder folder_;

 private:
  Outcome spawn(const Words& command, int terminal) const;

  ScopedVariable offline_{"HF_HUB_OFFLINE", "1"};
  ScopedVariable cache_;
};

}  // namespace trireme::test

#pragma once

#include <map>
#include <string>

#include "cli/program.h"
#include "import/import.h"

namespace trireme::test {

using import::Imported;
using import::Launch;

// Runs importers in this process, or through the program, with its folder as the current one.
class Importing : public Program {
 protected:
  Importing();
  ~Importing() override;

  // Of `text`, which goes to job.yaml unless it is empty. `words` are overrides, and after "--" flags.
  Imported imported(const std::string& text, const Words& words = {}, int ranks = 1) const;
  // Every key of the translated job, with its value as YAML.
  std::map<std::string, std::string> translated(const std::string& text, const Words& words = {}, int ranks = 1) const;
  // What is said at start-up, a line each.
  std::string notices(const std::string& text, const Words& words = {}, int ranks = 1) const;
  // As `trireme train` would refuse it.
  ::testing::AssertionResult refused(const std::string& text, const Words& words,
                                     std::initializer_list<std::string_view> parts, int ranks = 1) const;

  // `golden` has the other tool's "loss" and "lr" of each update, and perhaps "grad_norm". They agree with the run's
  // within 1e-4, up to rounding, and within 1e-3 of their size.
  void expect_same_training(const Json& golden, const std::string& output) const;

 private:
  Launch launch(const std::string& text, const Words& words, int ranks) const;

  fs::path earlier_folder_ = fs::current_path();
};

}  // namespace trireme::test

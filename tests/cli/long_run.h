#pragma once

#include "cli/program.h"

namespace trireme::test {

// For runs that are broken off and taken up again. The rate is constant, so the duration changes no update: a run
// can be endless, be hit at any moment, and then be compared with an unbroken one of any length.
class LongRun : public Program {
 protected:
  Words job(int64_t updates, const std::string& output = "out") const {
    return golden_job("train", output) + Words{"model.source=" + model_.string(),
                                               "model.init=random",
                                               "data.shuffle=true",
                                               "data.max_length=48",
                                               "data.long_samples=truncate",
                                               "schedule.name=constant",
                                               "optimizer.eps=1e-5",
                                               "eval.every=1000000ba",
                                               "train.duration=" + std::to_string(updates) + "ba"};
  }
  Words endless(const std::string& output = "out") const { return job(100'000, output); }

  fs::path checkpoint(int64_t update, const std::string& output = "out") const;
  std::vector<int64_t> checkpoints(const std::string& output = "out") const;
  // Leaves the folder as a run that was killed after that checkpoint would have.
  void rewind_to(int64_t update, const std::string& output = "out") const;

  // The metrics, but for the times, and the model.
  ::testing::AssertionResult same_bits(const std::string& a, const std::string& b) const;
  // Runs the job in "out" a few updates further, and holds it against one that was never broken.
  ::testing::AssertionResult resumes_exactly(const Words& changes) const;

  fs::path model_ = write_config(R"("tie_word_embeddings": true)");
};

}  // namespace trireme::test

#pragma once

// The jobs of tests/golden/objectives, and what TRL, Transformers and PyTorch made of them: see
// tools/make_objective_goldens.py and tools/make_life2vec_goldens.py.

#include <cmath>
#include <map>

#include "cli/program.h"
#include "cli/tensor_values.h"

namespace trireme::test {

class ObjectiveGoldens : public Program {
 protected:
  static Words job(const std::string& name, const std::string& command = "train", const std::string& output = "out") {
    return {command, (golden("objectives") / name / "job.json").string(), "output=" + output};
  }

  // GRPO on the same decoder, which is rewarded for a letter.
  Words grpo_job(const std::string& output = "out") const {
    folder_.write("prompts.jsonl", "{\"prompt\": \"the cat\"}\n{\"prompt\": \"a red dog is\"}\n{\"prompt\": \"7\"}\n");
    return job("dpo_sigmoid", "train", output) +
           Words{"objective.name=grpo",    "objective.reward={regex: '[a-m]'}", "objective.generations=4",
                 "objective.max_tokens=4", "data.train=prompts.jsonl",          "data.eval=prompts.jsonl",
                 "train.batch=3"};
  }

  // The jobs train by SGD, so a weight's change is the sum of its gradients.
  void expect_same_as_oracle(const std::string& name) const {
    const fs::path folder = golden("objectives") / name;
    const Json expected = Json::read(folder / "expected.json", "unused");
    const auto expect_figures = [](const Json& ours, const Json& theirs) {
      for (const std::string& key : theirs.keys())
        EXPECT_NEAR(ours[key].number(), theirs[key].number(), 1e-5 + 5e-5 * std::abs(theirs[key].number())) << key;
    };
    const std::vector<Json> steps = expected["steps"].items();
    ASSERT_EQ(events("step").size(), steps.size());
    for (size_t i = 0; i < steps.size(); ++i) expect_figures(events("step")[i], steps[i]);
    expect_figures(events("eval").back(), expected["eval"]);

    const fs::path source = folder / Json::read(folder / "job.json", "unused")["model"]["source"].string();
    const char* file = name.ends_with("lora") ? "adapter_model.safetensors" : "model.safetensors";
    const Values before = values_in(source / file);
    const Values after =
        values_in(folder_ / (fs::exists(folder_ / "out/adapter") ? "out/adapter" : "out/model") / file);
    ASSERT_EQ(after.size(), before.size());
    for (const auto& [tensor, wanted] : values_in(folder / "changes.safetensors")) {
      double error = 0;
      double size = 0;
      double whole = 0;  // of which fp32 rounds away a part in each update
      for (size_t i = 0; i < wanted.size(); ++i) {
        error += std::pow(after.at(tensor).at(i) - before.at(tensor)[i] - wanted[i], 2);
        size += std::pow(wanted[i], 2);
        whole += std::pow(before.at(tensor)[i], 2);
      }
      EXPECT_LE(std::sqrt(error), 5e-5 * std::sqrt(size) + 2e-7 * std::sqrt(whole)) << tensor;
    }
  }
};

}  // namespace trireme::test

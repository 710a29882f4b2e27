// The golden job with another optimizer or with frozen parameters, against PyTorch.

#include "cli/program.h"

namespace trireme::test {
namespace {

class Variant : public Program, public ::testing::WithParamInterface<const char*> {};

TEST_P(Variant, TenUpdatesFollowPyTorch) {
  const Json all = Json::read(golden("models/variants.json"), "unused");
  const Json expected = all[GetParam()];
  Words job = golden_job("train", "out", "biases_linear");
  for (const Json& change : expected["overrides"].items()) job.push_back(change.string());
  ASSERT_TRUE(run(job).exited(0));

  const std::vector<Json> steps = events("step");
  ASSERT_EQ(steps.size(), 10);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Json wanted = expected["steps"].items()[i];
    for (const auto& [key, tolerance] : {std::pair{"loss", 1e-5}, {"grad_norm", 1e-4}}) {
      EXPECT_NEAR(steps[i][key].number(), wanted[key].number(), tolerance * wanted[key].number()) << key << " " << i;
    }
  }
  EXPECT_NEAR(events("eval").back()["loss"].number(), expected["eval_after"].number(), 5e-5);
}

INSTANTIATE_TEST_SUITE_P(Job, Variant, ::testing::Values("lion", "decoupled_adamw", "decoupled_lionw", "frozen"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace trireme::test

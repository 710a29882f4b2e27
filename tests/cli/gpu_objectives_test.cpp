// The objectives on the simulated GPU.

#include <string_view>

#include "cli/objective_goldens.h"

namespace trireme::test {
namespace {

class GpuObjectives : public ObjectiveGoldens, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    if (std::string_view(SIMULATED_MODULE).empty())
      GTEST_SKIP() << "the simulated GPU needs the CUDA toolkit's headers";
  }

  ScopedVariable module_{"TRIREME_CUDA_MODULE", SIMULATED_MODULE};
  ScopedVariable visible_{"CUDA_VISIBLE_DEVICES", "0"};
  ScopedVariable self_test_{"TRIREME_SELF_TEST", "skip"};
};

TEST_P(GpuObjectives, TrainAsTheOracleDoes) {
  ASSERT_TRUE(run(job(GetParam()) + Words{"train.device=cuda"}).exited(0, {"device: cuda"}));
  expect_same_as_oracle(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Goldens, GpuObjectives,
                         ::testing::Values("dpo_sigmoid", "reward", "classes_bert", "life2vec", "life2vec_softmax",
                                           "life2vec_days", "nf4_phi3_lora", "nf4_experts_lora", "stored_fp8_lora",
                                           "stored_mxfp4_lora"),
                         [](const auto& each) { return each.param; });

TEST_F(GpuObjectives, QloraTrainsTheSameWithItsInputsOnTheHost) {
  ASSERT_TRUE(run(job("nf4_lora") + Words{"train.device=cuda", "parallel.recompute=offload"}).exited(0));
  expect_same_as_oracle("nf4_lora");
}

TEST_F(GpuObjectives, GrpoSamplesAndTrainsAsOnTheCpu) {
  for (const std::string device : {"cpu", "cuda"})
    ASSERT_TRUE(run(grpo_job(device) + Words{"train.device=" + device, "train.duration=2ba"}).exited(0));
  for (const char* key : {"reward", "grad_norm"})
    EXPECT_NEAR(events("step", "cuda").at(1)[key].number(), events("step", "cpu").at(1)[key].number(), 1e-5) << key;
}

}  // namespace
}  // namespace trireme::test

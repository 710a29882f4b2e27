#include "cli/program.h"

namespace trireme::test {
namespace {

struct MemoryCase {
  const char* name;
  Words options;
};

class HostMemory : public Program, public ::testing::WithParamInterface<MemoryCase> {};

// The model is large enough that what the plan counts is most of the memory, and its allowances are the lesser part.
TEST_P(HostMemory, ThePeakIsWithinThePlanAndNotFarBelowIt) {
  if (kHasSanitizers) GTEST_SKIP() << "the sanitizers' shadow memory is in no plan";
  const fs::path model = write_config(R"("vocab_size": 8192, "hidden_size": 512, "intermediate_size": 2048,
      "num_hidden_layers": 6, "num_attention_heads": 8, "num_key_value_heads": 2)");
  const Words job = Words{"model.source=" + model.string(),
                          "model.init=random",
                          "train.duration=2ba",
                          "train.batch=2",
                          "data.eval=null",
                          "schedule.warmup=0ba"} +
                    GetParam().options;
  ASSERT_TRUE(run(golden_job("train") + job).exited(0));
  const std::vector<Json> planned = run(golden_job("plan", "other") + job + Words{"--json"}).json()["ranks"].items();
  const std::vector<Json> ranks = status()["ranks"].items();
  ASSERT_EQ(ranks.size(), planned.size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const double plan = planned[rank]["host_bytes"].number();
    EXPECT_LE(ranks[rank]["peak_resident_bytes"].number(), plan) << rank;
    EXPECT_GE(ranks[rank]["peak_resident_bytes"].number(), 0.6 * plan) << rank;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Jobs, HostMemory,
    ::testing::Values(MemoryCase{"full", {"checkpoint.background=true", "checkpoint.every=1ba"}},
                      MemoryCase{"merged_lora", {"model.lora={}", "export.lora=merged", "parallel.recompute=full"}},
                      MemoryCase{"sharded", {"parallel.zero=3", "--ranks", "2"}}),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace trireme::test

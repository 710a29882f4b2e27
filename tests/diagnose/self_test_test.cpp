#include "diagnose/self_test.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>

#include "device/cpu/cpu_device.h"
#include "device/host_device.h"
#include "diagnose/self_test/model_trial.h"
#include "diagnose/self_test/op_trial.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

constexpr DType kBF16 = DType::kBF16;

// The CPU back end, but `spoil` may change each op first.
class WrongDevice final : public HostDevice {
 public:
  explicit WrongDevice(std::function<void(Op&)> spoil) : spoil_(std::move(spoil)) {}

  DeviceInfo info() const override { return {.description = "wrong"}; }
  void synchronize() override {
    if (is_lost_) throw RunError("", "an illegal address", "none");
  }

  static WrongDevice lost() { return WrongDevice(nullptr); }

 private:
  void launch(const Op& op) override {
    synchronize();
    Op spoiled = op;
    spoil_(spoiled);
    cpu_->run(spoiled);
  }

  std::function<void(Op&)> spoil_;
  bool is_lost_ = !spoil_;
  std::unique_ptr<Device> cpu_ = make_cpu_device();
};

template <class Typed>
WrongDevice spoiling(std::function<void(Typed&)> spoil) {
  return WrongDevice([spoil](Op& op) {
    if (auto* typed = std::get_if<Typed>(&op)) spoil(*typed);
  });
}

// A Qwen2 with AdamW.
StepSettings job_in(DType dtype) {
  StepSettings settings = tiny_models().front().settings;
  settings.dtypes = {.compute = dtype};
  return settings;
}

const OpCase& case_named(std::string_view name) { return *std::ranges::find(op_table(), name, &OpCase::name); }

TEST(SelfTest, NamesTheOpThatIsWrongAndNotThoseAroundIt) {
  const OpTrial trial(case_named("attention_head_64"), kBF16);
  EXPECT_EQ(trial.fault_of(*make_cpu_device()), "");
  auto forward = spoiling<op::Attention>([](auto& op) { op.causal = false; });
  EXPECT_TRUE(mentions(trial.fault_of(forward), {"op Attention is wrong in bf16", "attention_head_64"}));
  auto backward = spoiling<op::AttentionBackward>([](auto& op) { std::swap(op.d_k, op.d_v); });
  EXPECT_TRUE(mentions(trial.fault_of(backward), {"op AttentionBackward is wrong"}));
}

TEST(SelfTest, SeesAnOutputThatIsReadBeforeItIsWritten) {
  auto device = spoiling<op::Matmul>([](auto& op) { op.accumulate = true; });
  EXPECT_TRUE(mentions(OpTrial(case_named("linear_aligned"), kBF16).fault_of(device), {"op Matmul", "nan is not"}));
}

TEST(SelfTest, ReportsAFaultThatDoesNotRepeat) {
  int calls = 0;
  auto device = spoiling<op::Rope>([&](auto& op) { op.backward ^= calls++ == 0; });
  EXPECT_TRUE(mentions(OpTrial(case_named("rope"), kBF16).fault_of(device), {"op Copy or Rope was wrong once"}));
}

TEST(SelfTest, SeesAModelTrainWrongly) {
  const ModelTrial trial(tiny_models().front(), kBF16, 2);
  EXPECT_EQ(trial.fault_of(*make_cpu_device()), "");
  auto forgetful = spoiling<op::Rope>([](auto& op) { op.backward = false; });
  EXPECT_TRUE(mentions(trial.fault_of(forgetful), {"qwen2", "the first gradient of model.layers.0."}));
  auto timid = spoiling<op::AdamW>([](auto& op) { op.learning_rate /= 2; });
  EXPECT_TRUE(mentions(trial.fault_of(timid), {"trains wrongly"}));
  // Memory that is never cleared must not happen to be zero.
  auto unclean = spoiling<op::Zero>([](auto& op) { op.out.cols = 1; });
  EXPECT_TRUE(mentions(trial.fault_of(unclean), {"nan"}));
}

// A job's short test gives a tiny model the job's own dtypes and size of head.
TEST(SelfTest, AHealthyDevicePassesWithAnyJobsDtypes) {
  std::vector models(tiny_models().begin(), tiny_models().end());
  models.push_back(tiny_qwen2(128));
  for (TinyModel& model : models) {
    for (const StateDTypes& dtypes :
         {StateDTypes{kBF16, kBF16, kBF16, kBF16}, StateDTypes{.compute = kBF16, .gradient = kBF16}}) {
      model.settings.dtypes = dtypes;
      EXPECT_EQ(ModelTrial(model, kBF16, 3).fault_of(*make_cpu_device()), "");
    }
  }
}

// Rounding has ten updates to grow in.
TEST(SelfTest, AHealthyDevicePassesTheFullFormInBf16) {
  for (const TinyModel& model : tiny_models()) EXPECT_EQ(ModelTrial(model, kBF16, 10).fault_of(*make_cpu_device()), "");
}

TEST(SelfTest, EndsWhenADeviceIsLost) {
  auto lost = WrongDevice::lost();
  const auto cpu = make_cpu_device();
  EXPECT_THAT(
      self_test(std::vector<TestedDevice>{{*cpu}, {lost, "with train.deterministic, "}}, {SelfTestForm::kShort})
          .failures,
      ::testing::ElementsAre(
          "with train.deterministic, op Copy, Add, Zero or SumRows in fp32 (case moves) failed: an illegal address"));
}

TEST(SelfTest, RunsOnceForEachCombinationAndRemembersOnlyAPass) {
  const TempFolder folder;
  const ScopedVariable cache("TRIREME_CACHE", folder.path().string());
  const ScopedVariable not_skipped("TRIREME_SELF_TEST", std::nullopt);
  auto broken = WrongDevice::lost();
  const auto is_refused = [&](const std::string& identity) {
    return fails(ExitStatus::kFault, [&] { require_tested_device(broken, identity, job_in(kBF16)); },
                 {"self-test", "Add"});
  };
  EXPECT_TRUE(is_refused("driver 1"));
  EXPECT_TRUE(is_refused("driver 1"));
  require_tested_device(*make_cpu_device(), "driver 1", job_in(kBF16));
  require_tested_device(broken, "driver 1", job_in(kBF16));
  EXPECT_TRUE(is_refused("driver 2"));
  {
    const ScopedVariable skipped("TRIREME_SELF_TEST", "skip");
    require_tested_device(broken, "driver 2", job_in(kBF16));
  }
  EXPECT_TRUE(is_refused("driver 2"));
}

TEST(SelfTest, RefusesAWrongResultByTheOpsNameAndGoesOnPastARefusal) {
  const TempFolder folder;
  const ScopedVariable cache("TRIREME_CACHE", folder.path().string());
  bool went_on = false;
  WrongDevice device([&](Op& op) {
    if (auto* backward = std::get_if<op::NormBackward>(&op)) backward->centred = true;
    if (std::holds_alternative<op::Rope>(op)) throw RunError("", "no kernel", "none");
    went_on |= std::holds_alternative<op::AdamW>(op);
  });
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { require_tested_device(device, "any", job_in(kBF16)); },
                    {"the device failed its self-test: op NormBackward is wrong in bf16 (case norm"}));
  EXPECT_TRUE(went_on);
}

TEST(SelfTest, AFaultInWhatAJobDoesNotUseDoesNotStopItButStopsAJobThatDoes) {
  const TempFolder folder;
  const ScopedVariable cache("TRIREME_CACHE", folder.path().string());
  WrongDevice device([](Op& op) {
    const auto* attention = std::get_if<op::Attention>(&op);
    const auto* matmul = std::get_if<op::Matmul>(&op);
    if (std::holds_alternative<op::Lion>(op) ||
        (attention != nullptr && (attention->slopes || attention->head_size == 128)) ||
        (matmul != nullptr && matmul->a.dtype == DType::kF32))
      throw RunError("", "no kernel", "none");
  });
  const auto stops = [&](const StepSettings& job, std::string_view trial) {
    return fails(ExitStatus::kFault, [&] { require_tested_device(device, "any", job); }, {trial});
  };
  require_tested_device(device, "any", job_in(kBF16));
  StepSettings with_lion = job_in(kBF16);
  with_lion.optimizer.name = OptimizerName::kLion;
  EXPECT_TRUE(stops(with_lion, "Lion"));
  EXPECT_TRUE(stops(tiny_qwen2(128).settings, "attention_head_128"));
  EXPECT_TRUE(stops(job_in(DType::kF32), "Matmul"));
  EXPECT_TRUE(stops(std::ranges::find(tiny_models(), "mpt with its optimizer offloaded", &TinyModel::name)->settings,
                    "attention_alibi"));
}

TEST(SelfTest, GivesEachOpItsOwnWorstErrorAsAShareOfItsTolerance) {
  auto device = spoiling<op::Matmul>([](auto& op) { op.scale = op.transpose_a ? 1.00002F : op.scale; });
  std::map<std::string, double> shares;
  EXPECT_EQ(OpTrial(case_named("linear"), DType::kF32).fault_of(device, &shares), "");
  EXPECT_NEAR(shares.at("Matmul in fp32"), 0.4, 0.1);
  EXPECT_LT(shares.at("SumRows in fp32"), 0.05);
}

TEST(SelfTest, OnlyRepeatsIfTheCacheCannotBeWritten) {
  const TempFolder folder;
  const ScopedVariable cache("TRIREME_CACHE", folder.write("a file", "").string());
  require_tested_device(*make_cpu_device(), "any", job_in(kBF16));
  auto broken = WrongDevice::lost();
  EXPECT_TRUE(
      fails(ExitStatus::kFault, [&] { require_tested_device(broken, "any", job_in(kBF16)); }, {"illegal address"}));
}

}  // namespace
}  // namespace trireme::test

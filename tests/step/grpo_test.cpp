// Against TRL on fixed completions, whose results tools/make_objective_goldens.py stored.

#include "step/grpo.h"

#include "model/config.h"
#include "step/rig.h"
#include "store/safetensors.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

class NineTenths final : public WeightSource {
 public:
  explicit NineTenths(const WeightSource& whole) : whole_(whole) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    whole_.read(parameter, first, values);
    for (float& value : values) value *= 0.9F;
  }
  DType dtype() const override { return DType::kF32; }
  uint64_t fingerprint() const override { return 0; }

 private:
  const WeightSource& whole_;
};

std::vector<Completion> completions_in(const Json& list) {
  std::vector<Completion> completions;
  for (const Json& each : list.items()) {
    Completion& completion = completions.emplace_back();
    for (const char* part : {"prompt", "ids"}) {
      completion.prompt_tokens = std::ssize(completion.ids);
      for (const Json& id : each[part].items()) completion.ids.push_back(static_cast<int32_t>(id.integer()));
    }
    completion.reward = each["reward"].number();
  }
  return completions;
}

class GrpoOracle : public ::testing::TestWithParam<const char*> {};

TEST_P(GrpoOracle, LossAndEveryGradientInEveryLayout) {
  const fs::path folder = golden("objectives") / GetParam();
  const Json expected = Json::read(folder / "expected.json", "unused");
  const std::vector<Completion> completions = completions_in(expected["completions"]);
  Tensors wanted;
  const SafetensorsFile file(folder / "gradients.safetensors");
  for (const StoredTensor& tensor : file.tensors()) {
    wanted[tensor.name].resize(tensor.elements);
    file.read(tensor, 0, tensor.elements, wanted[tensor.name].data());
  }

  StepSettings settings{.architecture = read_model_config(golden("objectives/decoder/config.json")).architecture,
                        .microbatch_tokens = 32,
                        .batch = {9, 21},
                        .objective = {.name = ObjectiveSettings::Name::kGrpo, .beta = expected["beta"].number()}};
  const auto weights = pretrained_weights(settings.architecture, golden("objectives/decoder"));
  for (const Layout& layout : std::vector<Layout>{{},
                                                  {.ranks = 3, .zero = 1},
                                                  {.ranks = 2, .zero = 3, .offload = Offload::kAll},
                                                  {.ranks = 4, .tensor = 2, .pipeline = 2}}) {
    settings.layout = layout;
    run_as_ranks(layout.ranks, [&](Collectives& world) {
      Rig rig(settings, weights.get(), &world);
      if (settings.objective.beta > 0) rig->load_reference(NineTenths(*weights));
      const GrpoResult result = grpo_update(*rig, completions, 3, 0, 0);
      const Tensors gradients = rig.gradients();
      EXPECT_NEAR(result.update.score.loss(), expected["loss"].number(), 1e-5);
      if (world.rank() > 0) return;
      EXPECT_TRUE(are_close(gradients, wanted, 2e-5)) << layout.ranks;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Trl, GrpoOracle, ::testing::Values("grpo", "grpo_kl"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace trireme::test

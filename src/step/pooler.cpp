#include "step/pooler.h"

namespace trireme {
namespace {

StepSettings for_pooling(StepSettings settings) {
  settings.trains = false;
  settings.objective = {.name = ObjectiveSettings::Name::kClassification};
  return settings;
}

}  // namespace

Pooler::Pooler(StepSettings settings, Device& device, int64_t arena_bytes)
    : settings_(for_pooling(std::move(settings))),
      arena_(device, arena_bytes),
      mesh_(world_, {}),
      placement_(settings_.architecture, {}, mesh_),
      state_({arena_, arena_}, placement_, settings_.dtypes, /*moments=*/0),
      passes_({arena_, arena_}, settings_, placement_, state_),
      sums_(arena_.take(Use::kWorkspace, DType::kF32, settings_.batch.samples, settings_.architecture.width)),
      objective_(make_hidden_sums(arena_, settings_, sums_)) {}

void Pooler::pool(std::span<const Sample> batch, std::vector<float>& vectors) {
  const Tensor sums = sums_.first_rows(std::ssize(batch));
  arena_.device().run(op::Zero{sums});
  passes_.pack(batch);
  passes_.run(*objective_, {});
  vectors.resize(vectors.size() + sums.size());
  const std::span<float> added = std::span(vectors).last(sums.size());
  arena_.device().download(added.data(), sums);
  for (int64_t row = 0; row < sums.rows; ++row) {
    for (float& value : added.subspan(row * sums.cols, sums.cols)) value /= static_cast<float>(batch[row].targets);
  }
}

}  // namespace trireme

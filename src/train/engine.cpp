#include "train/engine.h"

#include <algorithm>
#include <atomic>

#include "device/cpu/cpu_device.h"

namespace trireme {
namespace {

// Loading communicates, so a rank that cannot read goes on with zeros, and tells the others afterwards.
class ForgivingSource final : public WeightSource {
 public:
  explicit ForgivingSource(const WeightSource& source) : source_(source) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    if (!succeeds([&] { source_.read(parameter, first, values); })) std::ranges::fill(values, 0.0F);
  }

  void read_records(const Parameter& parameter, const Block& block, std::span<uint32_t> records) const override {
    if (!succeeds([&] { source_.read_records(parameter, block, records); })) std::ranges::fill(records, 0);
  }
  DType dtype() const override { return source_.dtype(); }
  uint64_t fingerprint() const override { return source_.fingerprint(); }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  bool succeeds(const auto& action) const {
    try {
      if (!failed_) action();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    return !failed_;
  }

  const WeightSource& source_;
  mutable std::atomic<bool> failed_ = false;
  mutable std::exception_ptr failure_;
};

}  // namespace

// On a CPU the device and the host are the same cores.
Engine::Engine(const Resolution& resolution, const RankDevice& on, const Ranks& ranks, bool is_profiled)
    : ranks_(ranks),
      beside_gpu_(on.gpu() ? make_cpu_device() : nullptr),
      profiler_(is_profiled
                    ? std::make_unique<report::Profiler>(on.device(), on.world(), resolution.settings.dtypes.compute)
                    : nullptr),
      device_arena_(on.arena(profiler_ ? profiler_->device() : on.device(),
                             resolution.footprint.of_rank(ranks.rank()).device_arena.total())),
      host_arena_(beside_gpu_ ? *beside_gpu_ : device_arena_.device(),
                  resolution.footprint.of_rank(ranks.rank()).host_arena.total(), Place::kHost),
      step_(resolution.settings, {device_arena_, host_arena_}, profiler_ ? profiler_->world() : on.world()) {
  if (host_arena_.used().total() > 0) host_arena_.pin_for(on.device());
}

void Engine::begin_update() {
  if (profiler_) profiler_->timeline().begin_update();
}

void Engine::end_update() {
  if (profiler_) profiler_->timeline().end_update();
}

void Engine::load(const WeightSource& weights) {
  ranks_.now(Activity::kLoading);
  const ForgivingSource source(weights);
  step_.load(source);
  step_.synchronize();
  ranks_.together([&] { source.throw_failure(); });
}

void Engine::load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken) {
  ranks_.together([&] { step_.load_optimizer(mean, variance, steps_taken); });
}

void Engine::load_reference(const WeightSource& weights) {
  ranks_.now(Activity::kLoading);
  const ForgivingSource source(weights);
  step_.load_reference(source);
  ranks_.together([&] { source.throw_failure(); });
}

}  // namespace trireme

#include "train/engine.h"

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/hash.h"
#include "base/log.h"
#include "base/wording.h"
#include "device/cpu/cpu_device.h"
#include "plan/advice.h"
#include "train/job_identity.h"

namespace trireme {
namespace {

std::string describe(const Architecture& a) {
  return fmt::format("{}, {} parameters ({} of width {}, {} token ids)", a.family,
                     format_count(ParameterTable(a, 1).parameter_count()), count_of(a.blocks, "block"), a.width,
                     format_count(a.vocabulary));
}

// Loading communicates, so a rank that cannot read goes on with zeros, and tells the others afterwards.
class ForgivingSource final : public WeightSource {
 public:
  explicit ForgivingSource(const WeightSource& source) : source_(source) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    try {
      if (!failed_) return source_.read(parameter, first, values);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    std::ranges::fill(values, 0.0F);
  }
  DType dtype() const override { return source_.dtype(); }
  uint64_t fingerprint() const override { return source_.fingerprint(); }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const WeightSource& source_;
  mutable std::atomic<bool> failed_ = false;
  mutable std::exception_ptr failure_;
};

// Every rank must come to the same settings, so all plan for the weakest of them.
DeviceInfo weakest_device(const Device& device, const Ranks& ranks) {
  DeviceInfo weakest = device.info();
  const auto own = fmt::format("{:d} {} {} {} {}", weakest.fast_bf16, weakest.threads, weakest.workspace_bytes,
                               weakest.memory_bytes, weakest.free_bytes);
  for (const std::string& text : ranks.world().exchange(own)) {
    DeviceInfo other;
    std::istringstream(text) >> other.fast_bf16 >> other.threads >> other.workspace_bytes >> other.memory_bytes >>
        other.free_bytes;
    weakest.fast_bf16 &= other.fast_bf16;
    weakest.threads = std::min(weakest.threads, other.threads);
    weakest.workspace_bytes = std::max(weakest.workspace_bytes, other.workspace_bytes);
    weakest.memory_bytes = std::min(weakest.memory_bytes, other.memory_bytes);
    weakest.free_bytes = std::min(weakest.free_bytes, other.free_bytes);
  }
  return weakest;
}

void log_plan(const Resolution& resolution, const Cluster& cluster, const RankDevice& on) {
  const Footprint& footprint = resolution.footprint;
  log::info("model: {}", describe(resolution.settings.architecture));
  log::info("device: {}{}", on.device().info().description, cluster.ranks > 1 ? "; " + on.ranks_description() : "");
  if (!on.why_no_gpu().empty()) log::info("no GPU is used: {}", on.why_no_gpu());
  if (!cluster.on_cpus()) {
    log::info("GPU memory: {} planned, of {} free", format_bytes(footprint.device_peak),
              format_bytes(cluster.device.memory_bytes));
  }
  log::info("memory: {} planned, of {} ({})", format_bytes(footprint.node_peak), format_bytes(cluster.host_memory),
            cluster.host_memory_source);
}

std::vector<Setting> facts_about(const Job& job, const Materials& materials) {
  std::vector<Setting> facts = settings_of(job);
  std::erase_if(facts, [](const Setting& setting) { return names_a_place(setting.key); });
  for (const auto& [what, value] : materials.fingerprints()) facts.push_back({what, value});
  return facts;
}

}  // namespace

Materials::Materials(const Job& job, bool trains, const OnDownload& on_download)
    : inputs(job, on_download),
      train(trains ? inputs.train_samples() : SampleSet()),
      eval(inputs.eval_sets()),
      workload(trains ? training_workload(job, inputs.architecture(), inputs.max_length(), train, eval)
                      : evaluation_workload(inputs.architecture(), inputs.max_length(), eval)) {}

std::map<std::string, std::string> Materials::fingerprints() const {
  const auto about = [](const SampleSet& set) {
    return fmt::format("{} with hash {}", count_of(set.size(), "sample"), as_hex(set.hash()));
  };
  std::vector<std::string> sets;
  for (const NamedSamples& set : eval) sets.push_back(about(set.samples));
  // Parsed first, since an editor may change its spaces and line ends.
  const std::string config = inputs.source_config().raw().dump();
  return {{fingerprint::kConfig, "hash " + as_hex(hash_of(std::as_bytes(std::span(config))))},
          {fingerprint::kTrainingData, about(train)},
          {fingerprint::kEvaluationData, sets.empty() ? "no samples" : list_of(sets, "and", sets.size())}};
}

SharedWeights open_weights(const Job& job, Inputs& inputs, const Ranks& ranks) {
  SharedWeights weights;
  uint64_t hash = 0;
  ranks.together([&] {
    weights = starting_weights(job, inputs);
    if (ranks.size() > 1) hash = weights->fingerprint();
  });
  ranks.agree({{"the hash of the model's weights", as_hex(hash)}});
  return weights;
}

Resolution plan_here(const Job& job, const Materials& materials, const RankDevice& on, const Ranks& ranks,
                     const std::optional<Job>& preferred) {
  const Workload& workload = materials.workload;
  if (ranks.size() > 1) ranks.agree(facts_about(job, materials));

  const MemoryLimit memory = ranks.least_memory();
  const Cluster cluster{profile_of(weakest_device(on.device(), ranks)), ranks.size(), ranks.most_on_a_host(),
                        memory.bytes, memory.source};

  Resolution resolution;
  ranks.together([&] {
    const bool takes_preferred = preferred && can_fit(*preferred, workload, cluster);
    if (preferred && !takes_preferred)
      log::warning("the earlier run's memory settings do not fit here, so they are chosen again");
    resolution = resolve(takes_preferred ? *preferred : job, workload, cluster);
  });
  if (!resolution.footprint.fits()) {
    ranks.on_leader([&] { throw does_not_fit(resolution.footprint, advise(job, workload, cluster), cluster); });
  }

  log_plan(resolution, cluster, on);
  if (workload.trains) warn_of_idle_ranks(resolution.settings);
  return resolution;
}

// On a CPU the device and the host are the same cores.
Engine::Engine(const Resolution& resolution, const RankDevice& on, const Ranks& ranks, bool is_profiled)
    : ranks_(ranks),
      beside_gpu_(on.gpu() ? make_cpu_device() : nullptr),
      profiler_(is_profiled
                    ? std::make_unique<report::Profiler>(on.device(), on.world(), resolution.settings.dtypes.compute)
                    : nullptr),
      device_arena_(profiler_ ? profiler_->device() : on.device(),
                    resolution.footprint.of_rank(ranks.rank()).device_arena.total()),
      host_arena_(beside_gpu_ ? *beside_gpu_ : device_arena_.device(),
                  resolution.footprint.of_rank(ranks.rank()).host_arena.total(), Place::kHost),
      step_(resolution.settings, {device_arena_, host_arena_}, profiler_ ? profiler_->world() : on.world()) {
  if (host_arena_.used().total() > 0) host_arena_.pin_for(on.device());
}

UpdateResult Engine::update(std::span<const Sample> batch, int64_t number, double learning_rate) {
  if (profiler_) profiler_->timeline().begin_update();
  const UpdateResult result = step_.update(batch, number, learning_rate);
  if (profiler_) profiler_->timeline().end_update();
  return result;
}

void Engine::load(const WeightSource& weights) {
  ranks_.now(Activity::kLoading);
  const ForgivingSource source(weights);
  step_.load(source);
  step_.settle();
  ranks_.together([&] { source.throw_failure(); });
}

void Engine::load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken) {
  ranks_.together([&] { step_.load_optimizer(mean, variance, steps_taken); });
}

std::optional<Score> Engine::evaluate(const SampleSet& samples, const std::function<bool(double)>& goes_on) {
  Score total;
  std::vector<Sample> batch;
  for (int64_t next = 0; next < samples.size(); batch.clear()) {
    if (!goes_on(static_cast<double>(next) / static_cast<double>(samples.size()))) return std::nullopt;
    ranks_.now(Activity::kEvaluating);
    while (next < samples.size() && std::ssize(batch) < step_.settings().batch.samples)
      batch.push_back(samples[next++]);
    total = total + step_.evaluate(batch);
  }
  return total;
}

Score operator+(const Score& a, const Score& b) {
  return {a.loss_sum + b.loss_sum, a.correct + b.correct, a.targets + b.targets};
}

}  // namespace trireme

#include "train/engine.h"

#include <sstream>

#include "base/hash.h"
#include "base/log.h"
#include "base/wording.h"
#include "device/cpu/cpu_device.h"
#include "plan/advice.h"

namespace trireme {
namespace {

std::string describe(const Architecture& a) {
  return fmt::format("{}, {} parameters ({} of width {}, {} token ids)", a.family,
                     format_count(ParameterTable(a, 1).parameter_count()), count_of(a.blocks, "block"), a.width,
                     format_count(a.vocabulary));
}

std::string as_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

// A host may have its files in another place; what is in them is compared instead.
bool names_a_place(const Setting& setting) {
  return setting.key == "model.source" || setting.key == "model.tokenizer" || setting.key == "data.train" ||
         setting.key == "data.eval";
}

std::unique_ptr<Device> open_device(const Job& job) {
  if (job.train.device == DeviceKind::kCuda) {
    throw InputError(job.place_of("train.device"), "cuda is not supported yet, except by `trireme plan`",
                     "set it to cpu or auto");
  }
  return make_cpu_device();
}

std::vector<Setting> facts_about(const Job& job, const Materials& materials) {
  const auto about = [](const SampleSet& set) {
    return fmt::format("{} with hash {}", count_of(set.size(), "sample"), as_hex(set.hash()));
  };
  const std::string config = read_file(materials.inputs.config_file());
  std::vector<Setting> facts = settings_of(job);
  std::erase_if(facts, names_a_place);
  facts.insert(facts.end(), {{"the hash of the model's config.json", as_hex(hash_of(std::as_bytes(std::span(config))))},
                             {"the training data", about(materials.train)},
                             {"the evaluation data", about(materials.eval)}});
  return facts;
}

}  // namespace

Materials::Materials(const Job& job, bool trains, const OnDownload& on_download)
    : device(open_device(job)),
      inputs(job, on_download),
      train(trains ? inputs.train_samples() : SampleSet()),
      eval(job.data.eval.empty() ? SampleSet() : inputs.eval_samples()),
      workload(trains ? training_workload(job, inputs.architecture(), inputs.max_length(), train, eval)
                      : evaluation_workload(inputs.architecture(), inputs.max_length(), eval)) {}

std::unique_ptr<WeightSource> open_weights(Inputs& inputs, const Ranks& ranks) {
  std::unique_ptr<WeightSource> weights;
  uint64_t fingerprint = 0;
  ranks.together([&] {
    weights = inputs.weights();
    if (ranks.size() > 1) fingerprint = weights->fingerprint();
  });
  ranks.agree({{"the hash of the model's weights", as_hex(fingerprint)}});
  return weights;
}

Resolution plan_here(const Job& job, const Materials& materials, const Ranks& ranks) {
  const Workload& workload = materials.workload;
  if (ranks.size() > 1) ranks.agree(facts_about(job, materials));

  // Every rank must come to the same settings, so all plan for the weakest of them.
  const MemoryLimit memory = ranks.least_memory();
  DeviceInfo weakest = materials.device->info();
  const auto own = fmt::format("{:d} {} {}", weakest.fast_bf16, weakest.threads, weakest.workspace_bytes);
  for (const std::string& text : ranks.world().exchange(own)) {
    DeviceInfo other;
    std::istringstream(text) >> other.fast_bf16 >> other.threads >> other.workspace_bytes;
    weakest.fast_bf16 &= other.fast_bf16;
    weakest.threads = std::min(weakest.threads, other.threads);
    weakest.workspace_bytes = std::max(weakest.workspace_bytes, other.workspace_bytes);
  }
  const Cluster cluster{profile_of(weakest), ranks.size(), ranks.most_on_a_host(), memory.bytes, memory.source};

  Resolution resolution;
  ranks.together([&] { resolution = resolve(job, workload, cluster); });
  if (!resolution.footprint.fits()) {
    ranks.on_leader([&] { throw does_not_fit(resolution.footprint, advise(job, workload, cluster), cluster); });
  }

  log::info("model: {}", describe(workload.architecture));
  log::info("device: {}{}", weakest.description, ranks.size() > 1 ? "; " + ranks.description() : "");
  log::info("memory: {} planned, of {} ({})", format_bytes(resolution.footprint.node_peak), format_bytes(memory.bytes),
            memory.source);
  if (workload.trains) warn_of_idle_ranks(resolution.settings);
  return resolution;
}

// On a CPU the device and the host are the same cores.
Engine::Engine(const Resolution& resolution, Device& device, Collectives& world, const WeightSource& weights)
    : device_arena_(device, resolution.footprint.of_rank(world.rank()).device_arena.total()),
      host_arena_(device, resolution.footprint.of_rank(world.rank()).host_arena.total(), Place::kHost),
      step_(resolution.settings, {device_arena_, host_arena_}, world) {
  step_.load(weights);
}

Score Engine::evaluate(const SampleSet& samples, const std::function<void(double)>& on_progress) {
  Score total;
  std::vector<Sample> batch;
  for (int64_t next = 0; next < samples.size(); batch.clear()) {
    on_progress(static_cast<double>(next) / static_cast<double>(samples.size()));
    while (next < samples.size() && std::ssize(batch) < step_.settings().batch.samples)
      batch.push_back(samples[next++]);
    const Score score = step_.evaluate(batch);
    total = {total.loss_sum + score.loss_sum, total.correct + score.correct, total.targets + score.targets};
  }
  return total;
}

}  // namespace trireme

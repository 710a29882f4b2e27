#include "train/run_inputs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/wording.h"
#include "job/model_description.h"
#include "job/quantize_key.h"
#include "train/job_identity.h"

namespace trireme {
namespace {

SampleSet samples_to_train_on(const Job& job, Inputs& files) {
  require_frozen_quantization(job, files.architecture());  // first, since the data may take long
  SampleSet samples = files.train_samples();
  log_what_trains(files.architecture());
  return samples;
}

}  // namespace

RunInputs::RunInputs(const Job& job, bool trains, const OnDownload& on_download)
    : files(job, on_download),
      train(trains ? samples_to_train_on(job, files) : SampleSet()),
      eval(files.eval_sets()),
      workload(trains ? training_workload(job, files, train, eval) : evaluation_workload(job, files, eval)) {
  workload.longest_whole_row = files.longest_whole_row();
}

std::map<std::string, std::string> RunInputs::fingerprints() const {
  const auto about = [](const SampleSet& set) {
    return fmt::format("{} with hash {}", count_of(set.size(), "sample"), as_hex(set.hash()));
  };
  std::vector<std::string> sets;
  for (const NamedSamples& set : eval) sets.push_back(about(set.samples));
  // Parsed first, since an editor may change its spaces and line ends.
  const std::string config = files.source_config().raw().dump();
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

}  // namespace trireme

#include "train/checkpoint/saved_weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/wording.h"
#include "job/job_file.h"
#include "model/token_rows.h"
#include "train/checkpoint/saved_files.h"
#include "train/checkpoint/writing.h"

namespace trireme {
namespace {

class SavedTensors final : public WeightSource {
 public:
  SavedTensors(std::shared_ptr<const Checkpoint> checkpoint, Kept kind, SharedWeights rest)
      : checkpoint_(std::move(checkpoint)), kind_(kind), rest_(std::move(rest)) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    const auto& tensors = checkpoint_->manifest().tensors;
    const auto found = tensors.find(saved_name(kind_, parameter));
    if (found != tensors.end()) return checkpoint_->read(found->second, first, values);
    if (parameter.kind == Kind::kTokenRows && kind_ == Kept::kWeights)
      return read_rows_of_table(parameter, first, values, std::bind_front(&SavedTensors::read, this));
    if (rest_) return rest_->read(parameter, first, values);
    throw Damage(checkpoint_->location(), "it lacks " + saved_name(kind_, parameter));
  }

  bool is_quantized(const Parameter& parameter) const override {
    return !checkpoint_->manifest().tensors.contains(saved_name(kind_, parameter)) && rest_ &&
           rest_->is_quantized(parameter);
  }

  void read_records(const Parameter& parameter, const Block& block, std::span<uint32_t> records) const override {
    if (is_quantized(parameter)) return rest_->read_records(parameter, block, records);
    throw InputError(
        checkpoint_->location(),
        fmt::format("its run trained {}, which the job holds in {}", parameter.name, name_of(parameter.format)),
        "set model.quantize to dequantize or nf4");
  }

  DType dtype() const override {
    return job_of(checkpoint_->manifest().job, checkpoint_->location()).export_dtype.value_or(DType::kF32);
  }

  uint64_t fingerprint() const override {
    uint64_t hash = rest_ ? rest_->fingerprint() : 0;
    for (const Manifest::Part& part : checkpoint_->manifest().parts)
      hash = hash_of(std::as_bytes(std::span(part.checksums)), hash);
    return hash;
  }

  std::vector<ExtraTensor> extra_tensors() const override { return saved_files(*checkpoint_).extra_tensors; }

 private:
  std::shared_ptr<const Checkpoint> checkpoint_;
  Kept kind_;
  SharedWeights rest_;
};

class OnDemand final : public WeightSource {
 public:
  explicit OnDemand(std::function<SharedWeights()> open) : open_(std::move(open)) {}

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    get().read(parameter, first, values);
  }
  bool is_quantized(const Parameter& parameter) const override { return get().is_quantized(parameter); }
  void read_records(const Parameter& parameter, const Block& block, std::span<uint32_t> records) const override {
    get().read_records(parameter, block, records);
  }
  DType dtype() const override { return get().dtype(); }
  uint64_t fingerprint() const override { return get().fingerprint(); }

 private:
  const WeightSource& get() const {
    const std::scoped_lock lock(mutex_);
    if (!weights_) weights_ = open_();
    return *weights_;
  }

  std::function<SharedWeights()> open_;
  mutable std::mutex mutex_;
  mutable SharedWeights weights_;
};

using Shapes = std::map<std::string, std::vector<int64_t>>;

void check_fit(const Checkpoint& checkpoint, const Shapes& wanted) {
  std::vector<std::string> misfits;
  for (const auto& [name, tensor] : checkpoint.manifest().tensors) {
    if (!name.starts_with("weights/")) continue;
    const auto found = wanted.find(name);
    if (found == wanted.end()) {
      misfits.push_back(shorten(name, 100) + " is not in the model");
    } else if (found->second != tensor.shape) {
      misfits.push_back(fmt::format("{} is {} but should be {}", name, tensor.shape, found->second));
    }
  }
  if (misfits.empty()) return;
  throw InputError(checkpoint.location(), "its weights do not fit the job's model: " + list_of(misfits, "and", 4),
                   "give the job the `model` section of the run that wrote it");
}

std::vector<int32_t> trainable_tokens_of(const Checkpoint& checkpoint) {
  return job_of(checkpoint.manifest().job, checkpoint.location())
      .model.trainable_tokens.value_or(std::vector<int32_t>());
}

// Rows for other tokens might have the same shape.
void check_same_tokens(const Checkpoint& checkpoint, const Architecture& architecture) {
  std::vector<int32_t> tokens = trainable_tokens_of(checkpoint);
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  if (tokens.empty() || !architecture.lora || tokens == architecture.lora.tokens) return;
  throw InputError(
      checkpoint.location(),
      fmt::format("it trained the rows of the tokens {}, and the job has {}", tokens, architecture.lora.tokens),
      fmt::format("set model.trainable_tokens to {}", tokens));
}

void check_same_base(const Checkpoint& checkpoint, const Job& job) {
  if (job.model.quantize == Quantize::kToNf4 ||
      job_of(checkpoint.manifest().job, checkpoint.location()).model.quantize != Quantize::kToNf4)
    return;
  throw InputError(checkpoint.location(), "its adapters were trained on the base in NF4, and belong to those weights",
                   "add model.quantize=nf4; or start from that run's model/, as model.source");
}

}  // namespace

void inherit_choices(Job& job) {
  const bool classifies = job.objective.name == ObjectiveSection::Name::kClassification;
  if (job.train.from.empty() || (!classifies && (!job.model.lora || job.model.trainable_tokens))) return;
  const std::unique_ptr<Checkpoint> checkpoint = Checkpoint::find(job.train.from, job.place_of("train.from"));
  const Job earlier = job_of(checkpoint->manifest().job, checkpoint->location());
  if (job.model.lora && !job.model.trainable_tokens && !trainable_tokens_of(*checkpoint).empty())
    job.model.trainable_tokens = earlier.model.trainable_tokens;
  if (!classifies || !earlier.objective.labels) return;
  if (job.objective.labels && job.objective.labels != earlier.objective.labels) {
    throw InputError(
        job.place_of("objective.labels"),
        fmt::format("the head of train.from was trained for {}, in that order",
                    printable(list_of(*earlier.objective.labels))),
        "remove this key; or for a new head, give that run's model/ as model.source in place of train.from");
  }
  if (!job.objective.labels) job.objective.labels = earlier.objective.labels;
  if (!job.objective.loss) job.objective.loss = earlier.objective.loss;
}

SharedWeights saved_tensors(std::shared_ptr<const Checkpoint> checkpoint, Kept kind, SharedWeights rest) {
  return std::make_shared<SavedTensors>(std::move(checkpoint), kind, std::move(rest));
}

SharedWeights opened_on_demand(std::function<SharedWeights()> open) {
  return std::make_shared<OnDemand>(std::move(open));
}

SharedWeights quantized_as_asked(const Job& job, const Architecture& architecture, SharedWeights saved) {
  if (job.model.quantize != Quantize::kToNf4 || !architecture.quantization.stays_packed) return saved;
  return nf4_weights(architecture, std::move(saved));
}

SharedWeights starting_weights(const Job& job, Inputs& inputs) {
  const DType precision = job.train.precision.value_or(DType::kF32);
  if (job.train.from.empty()) return inputs.weights(precision);
  std::shared_ptr<const Checkpoint> checkpoint = Checkpoint::find(job.train.from, job.place_of("train.from"));
  Shapes wanted;
  const ParameterTable table(inputs.architecture(), 1);
  for (const Unit& unit : table.units()) {
    for (const Parameter& parameter : unit.parameters)
      wanted[saved_name(Kept::kWeights, parameter)] = parameter.shape();
  }

  Shapes lacking = wanted;
  std::vector<std::shared_ptr<const Checkpoint>> chain;
  std::set<std::string> seen;
  while (checkpoint && seen.insert(checkpoint->location()).second) {
    check_same_tokens(*checkpoint, inputs.architecture());
    check_fit(*checkpoint, wanted);
    check_same_base(*checkpoint, job);
    if (BaseHasher* hasher = inputs.base_hasher())
      hasher->expect("the checkpoint " + checkpoint->location(), checkpoint->manifest().job.base_hashes);
    std::erase_if(lacking, [&](const auto& entry) { return checkpoint->manifest().tensors.contains(entry.first); });
    const std::string from =
        lacking.empty() ? "" : job_of(checkpoint->manifest().job, checkpoint->location()).train.from;
    chain.push_back(std::move(checkpoint));
    checkpoint = from.empty() ? nullptr : Checkpoint::find(from, chain.back()->location() + ": train.from");
  }

  SharedWeights weights = lacking.empty() ? nullptr : SharedWeights(inputs.weights(precision));
  for (; !chain.empty(); chain.pop_back()) weights = saved_tensors(chain.back(), Kept::kWeights, weights);
  return quantized_as_asked(job, inputs.architecture(), weights);
}

Job job_of(const JobRecord& record, const std::string& place) {
  Job job{.file = place};
  for (const auto& [key, value] : record.settings) apply_override(job, fmt::format("{}={}", key, value));
  job.origins.clear();
  return job;
}

}  // namespace trireme

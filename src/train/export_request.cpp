#include "train/export_request.h"

#include <fmt/format.h>

#include "base/strings.h"
#include "base/wording.h"
#include "export/export.h"
#include "export/gguf/export_gguf.h"
#include "export/model_card.h"
#include "job/job_file.h"
#include "store/hub/pins.h"
#include "train/checkpoint/checkpoint_store.h"
#include "train/checkpoint/saved_files.h"
#include "train/checkpoint/saved_weights.h"
#include "train/inference_source.h"
#include "train/job_identity.h"
#include "train/run_folder.h"

namespace trireme {
namespace {

Job job_with_overrides(const Checkpoint& checkpoint, const ExportRequest& request) {
  const Job recorded = job_of(checkpoint.manifest().job, checkpoint.location());
  Job job = recorded;
  for (const std::string& assignment : request.overrides) apply_override(job, assignment);
  if (job.objective.name != recorded.objective.name || job.objective.labels != recorded.objective.labels ||
      job.objective.loss != recorded.objective.loss) {
    throw InputError("command line", "an export cannot change the objective or its classes",
                     "remove that key; to rename classes, edit id2label and label2id in the export's config.json");
  }
  if (job.model.quantize != recorded.model.quantize)
    throw InputError("command line", "a run is exported with the base that it trained on", "remove model.quantize");
  // The run resolved these with its data at hand.
  if (!job.export_dtype) job.export_dtype = recorded.export_dtype;
  if (!job.model.export_lora) job.model.export_lora = recorded.model.export_lora;
  return job;
}

// A checkpoint that is named is taken as it is. Of a run, it is the one that model/ would come from.
std::shared_ptr<const Checkpoint> choose_checkpoint(const ExportRequest& request) {
  std::shared_ptr<const Checkpoint> newest = Checkpoint::find(request.source, "");
  const RunState& state = newest->manifest().state;
  const std::string& location = newest->location();
  const size_t name = location.rfind(CheckpointStore::name_of(state.update));
  const bool is_named =
      name == std::string::npos || request.source.find(CheckpointStore::name_of(state.update)) != std::string::npos;
  if (is_named || !state.best || state.best->update == state.update) return newest;
  const Job job = job_with_overrides(*newest, request);
  if (!job.export_best) return newest;

  // One of the two may be in the run's fallback folder.
  const std::string best = CheckpointStore::name_of(state.best->update);
  const fs::path fallback = fs::path(request.source) / CheckpointStore::kFallbackName;
  fs::path folder = location.substr(0, name);
  if (is_present(fallback / best / Manifest::kName)) {
    folder = fallback;
  } else if (folder.parent_path().filename() == CheckpointStore::kFallbackName &&
             !is_present(folder / best / Manifest::kName)) {
    folder = job.checkpoint.folder;
  }
  return Checkpoint::find(folder / best, "the best checkpoint");
}

// Where the model goes, and in which form.
class Destination {
 public:
  // It takes export.dtype=q8_0 out of the request, since that is no dtype of a job.
  explicit Destination(ExportRequest& request)
      : path_(fs::weakly_canonical(fs::absolute(request.destination))),
        is_gguf_(lower_case(request.destination.extension().string()) == ".gguf") {
    const auto asks_for_q8 = [](const std::string& assignment) {
      return lower_case(assignment) == "export.dtype=q8_0";
    };
    is_q8_ = std::erase_if(request.overrides, asks_for_q8) > 0;
    const std::string place = request.destination.string();
    if (is_q8_ && !is_gguf_) throw InputError(place, "only GGUF has q8_0", "name a file that ends in .gguf");
    for (const std::string& assignment : request.overrides) {
      if (is_gguf_ && lower_case(assignment).starts_with("export.dtype=q"))
        throw InputError("command line", shorten(assignment) + " is not written here",
                         "give fp32, bf16, fp16 or q8_0; llama-quantize makes the other types from a bf16 file");
    }
    if (!path_.has_filename()) path_ = path_.parent_path();
    if (is_gguf_ && is_present(path_)) throw InputError(place, "it exists", "name a new file, or remove this one");
    if (fs::exists(path_) && (!fs::is_directory(path_) || !fs::is_empty(path_)))
      throw InputError(place, "it exists, and is not an empty folder", "name a new folder, or remove this one");
  }

  bool is_gguf() const { return is_gguf_; }

  void write(Inputs& inputs, const WeightSource& weights, ModelFiles files, const Provenance& provenance, DType dtype,
             const std::function<void()>& check_weights) const {
    const Job& job = provenance.job;
    const auto seed = static_cast<uint64_t>(job.train.seed);
    const bool is_adapter = job.model.export_lora == LoraExport::kAdapter;
    if (is_adapter && job.origins.contains("export.lora") && (is_gguf_ || !inputs.architecture().lora)) {
      throw InputError(job.place_of("export.lora"), "this export has any adapter merged into it", "remove the key");
    }
    make_folder(path_.parent_path());
    if (is_gguf_)
      return gguf::export_model(inputs, weights,
                                {path_, is_q8_ ? gguf::Type::kQ8 : gguf::type_of(dtype), seed, check_weights});
    files.others.push_back({"README.md", model_card(inputs.architecture(), provenance, is_adapter)});
    export_model(
        inputs.architecture(), weights, files,
        {.folder = path_, .dtype = dtype, .seed = seed, .as_adapter = is_adapter, .check_weights = check_weights});
  }

 private:
  fs::path path_;
  bool is_gguf_;
  bool is_q8_ = false;
};

// A classifier is known by its config. That of PEFT's adapter is its base's, which names no classes.
void infer_objective(Job& job, const OnDownload& on_download) {
  if (job.origins.contains("objective.name")) return;
  ModelOrigin origin(job.model.source, job.model.verify_base, on_download);
  const std::optional<Json> name = scoring_class(Json::read(origin.config_file(), "correct the file"));
  if (name && name->string().ends_with("ForSequenceClassification")) {
    job.objective.name = ObjectiveSection::Name::kClassification;
  } else if (origin.adapter() &&
             Json::read(*origin.find(kAdapterConfigFile), "correct the file")["task_type"].string_or("") == "SEQ_CLS") {
    throw InputError(job.model.source, "it is a classifier's adapter, and no file names its classes",
                     "add objective.name=classification 'objective.labels=[A, B]', or objective.name=reward");
  }
}

Exported convert_model(const ExportRequest& request, const Destination& destination, const OnDownload& on_download) {
  Job job;
  apply_override(job, "model.source=" + json_string(request.source));
  for (const std::string& assignment : request.overrides) {
    if (!is_one_of(assignment.substr(0, assignment.find('=')),
                   {"export.dtype", "export.lora", "model.quantize", "model.verify_base", "model.tokenizer",
                    "train.seed", "objective.name", "objective.labels"})) {
      throw InputError("command line",
                       fmt::format("'{}' has no meaning for a model that is only converted", shorten(assignment)),
                       "give only export.dtype, model.quantize, model.tokenizer, model.verify_base, train.seed, or a "
                       "classifier's objective.name and objective.labels");
    }
    apply_override(job, assignment);
  }
  infer_objective(job, on_download);
  Inputs inputs(job, on_download);
  const SharedWeights weights = inputs.weights();
  ModelFiles files = destination.is_gguf() ? ModelFiles() : ModelFiles::of_source(inputs);
  files.extra_tensors = weights->extra_tensors();
  if (inputs.architecture().is_wrapped) files.wrapper_source = weights;
  BaseHasher& hasher = *inputs.base_hasher();
  hasher.begin();
  destination.write(inputs, *weights, std::move(files), {job, inputs.origin()->base_name()},
                    job.export_dtype.value_or(weights->dtype()), [&] { hasher.verify(hasher.end()); });
  return {request.source};
}

// A run that saved no checkpoint at its end has only its model/ to give.
bool has_only_its_export(const fs::path& run) {
  if (!has_current_export(run)) return false;
  try {
    const int64_t last =
        Json::read(run / "status.json", "name the run's model/ or a checkpoint")["last_update"].integer_or(0);
    return Checkpoint::find(run.string(), "")->manifest().state.update < last;
  } catch (const InputError&) {
    return true;
  }
}

Exported export_checkpoint(const ExportRequest& request, const Destination& destination,
                           const OnDownload& on_download) {
  const std::shared_ptr<const Checkpoint> checkpoint = choose_checkpoint(request);
  const JobRecord& record = checkpoint->manifest().job;
  const Job job = job_with_overrides(*checkpoint, request);

  // The architecture follows from the checkpoint's own copies, so the model's folder is needed only for frozen weights
  // and for a wrapper's towers.
  Job self_contained = job;
  self_contained.model.source = checkpoint->location() + "/" + Checkpoint::kSourceFolder;
  self_contained.model.tokenizer.clear();
  self_contained.data = {};
  Inputs inputs(self_contained, on_download);
  ModelFiles files = saved_files(*checkpoint);
  if (files.adapter_base.empty() || job.origins.contains("model.source")) files.adapter_base = job.model.source;

  std::optional<Inputs> original;
  const auto open_original = [&]() -> Inputs& {
    pin_hub_commits(record.fingerprints);
    return original ? *original : original.emplace(job, on_download);
  };
  if (inputs.architecture().is_wrapped && !destination.is_gguf() && job.model.export_lora != LoraExport::kAdapter)
    files.wrapper_source = open_original().weights();
  const auto open_frozen_weights = [&] {
    SharedWeights start = starting_weights(job, open_original());
    check_starting_weights(record, *start, job);
    if (BaseHasher* hasher = original->base_hasher()) {
      hasher->expect("the checkpoint " + checkpoint->location(), record.base_hashes);
      hasher->begin();
    }
    return start;
  };
  const auto check_frozen_weights = [&] {
    if (BaseHasher* hasher = original ? original->base_hasher() : nullptr) hasher->verify(hasher->end());
  };
  const RunState& state = checkpoint->manifest().state;
  const Provenance provenance{job, files.adapter_base, state.update, state.eval_loss};
  destination.write(inputs, *saved_tensors(checkpoint, Kept::kWeights, opened_on_demand(open_frozen_weights)),
                    std::move(files), provenance, job.export_dtype.value_or(DType::kF32), check_frozen_weights);
  return {checkpoint->location(), state.update};
}

}  // namespace

Exported export_as_asked(ExportRequest request, const OnDownload& on_download) {
  const Destination destination(request);
  if (has_only_its_export(request.source)) request.source = RunFolder::model_path(request.source).string();
  const fs::path folder = request.source;
  const bool is_model = is_present(folder)
                            ? is_present(folder / "config.json") || is_present(folder / kAdapterConfigFile)
                            : looks_like_hub_name(request.source) && !is_present(*folder.begin());
  return (is_model ? convert_model : export_checkpoint)(request, destination, on_download);
}

}  // namespace trireme

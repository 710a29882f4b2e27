#include "train/checkpoint/export_checkpoint.h"

#include "export/export.h"
#include "job/job_file.h"
#include "store/hub/pins.h"
#include "train/checkpoint/checkpoint_store.h"
#include "train/checkpoint/saved_files.h"
#include "train/checkpoint/saved_weights.h"
#include "train/job_identity.h"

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
  // The run resolved these with its data at hand.
  if (!job.export_dtype) job.export_dtype = recorded.export_dtype;
  if (!job.model.export_lora) job.model.export_lora = recorded.model.export_lora;
  return job;
}

// A checkpoint that is named is taken as it is. Of a run, it is the one that model/ would come from.
std::shared_ptr<const Checkpoint> choose_checkpoint(const ExportRequest& request) {
  std::shared_ptr<const Checkpoint> newest = Checkpoint::find(request.checkpoint, "");
  const RunState& state = newest->manifest().state;
  const std::string& location = newest->location();
  const size_t name = location.rfind(CheckpointStore::name_of(state.update));
  const bool is_named =
      name == std::string::npos || request.checkpoint.find(CheckpointStore::name_of(state.update)) != std::string::npos;
  if (is_named || !state.best || state.best->update == state.update) return newest;
  const Job job = job_with_overrides(*newest, request);
  if (!job.export_best) return newest;

  // One of the two may be in the run's fallback folder.
  const std::string best = CheckpointStore::name_of(state.best->update);
  const fs::path fallback = fs::path(request.checkpoint) / CheckpointStore::kFallbackName;
  fs::path folder = location.substr(0, name);
  if (is_present(fallback / best / Manifest::kName)) {
    folder = fallback;
  } else if (folder.parent_path().filename() == CheckpointStore::kFallbackName &&
             !is_present(folder / best / Manifest::kName)) {
    folder = job.checkpoint.folder;
  }
  return Checkpoint::find(folder / best, "the best checkpoint");
}

fs::path new_folder(const fs::path& folder) {
  fs::path place = fs::weakly_canonical(fs::absolute(folder));
  if (!place.has_filename()) place = place.parent_path();
  if (fs::exists(place) && (!fs::is_directory(place) || !fs::is_empty(place))) {
    throw InputError(folder.string(), "it exists, and is not an empty folder", "name a new folder, or remove this one");
  }
  make_folder(place.parent_path());
  return place;
}

}  // namespace

Exported export_checkpoint(const ExportRequest& request, const OnDownload& on_download) {
  const std::shared_ptr<const Checkpoint> checkpoint = choose_checkpoint(request);
  const JobRecord& record = checkpoint->manifest().job;
  const Job job = job_with_overrides(*checkpoint, request);

  // The architecture follows from the checkpoint's own copies, so the model's folder is needed only for frozen weights
  // and for a wrapper's towers.
  Job self_contained = job;
  self_contained.model.source = checkpoint->location() + "/" + Checkpoint::kSourceFolder;
  self_contained.model.tokenizer.clear();
  self_contained.data = {};
  const Inputs inputs(self_contained, on_download);
  ModelFiles files = saved_files(*checkpoint);
  if (files.adapter_base.empty() || job.origins.contains("model.source")) files.adapter_base = job.model.source;

  std::optional<Inputs> original;
  const auto open_original = [&]() -> Inputs& {
    pin_hub_commits(record.fingerprints);
    return original ? *original : original.emplace(job, on_download);
  };
  if (inputs.architecture().is_wrapped && job.model.export_lora != LoraExport::kAdapter)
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
  export_model(inputs.architecture(), *saved_tensors(checkpoint, Kept::kWeights, opened_on_demand(open_frozen_weights)),
               files,
               {.folder = new_folder(request.folder),
                .dtype = job.export_dtype.value_or(DType::kF32),
                .seed = static_cast<uint64_t>(job.train.seed),
                .as_adapter = job.model.export_lora == LoraExport::kAdapter,
                .check_weights = check_frozen_weights});
  return {checkpoint->location(), checkpoint->manifest().state.update};
}

}  // namespace trireme

#include "train/inference_source.h"

#include <algorithm>

#include "base/log.h"
#include "base/wording.h"
#include "store/hub/pins.h"
#include "train/job_identity.h"
#include "train/run_folder.h"

namespace trireme {
namespace {

bool holds_checkpoints(const std::string& source) {
  if (source.starts_with("s3://")) return true;
  const fs::path folder = source;
  if (is_present(folder / Manifest::kName) || is_present(folder / JobRecord::kName))
    return !is_present(folder / "config.json");
  std::error_code ignored;
  return std::any_of(
      fs::directory_iterator(folder, ignored), fs::directory_iterator(), [](const fs::directory_entry& entry) {
        return entry.path().filename().string().starts_with("update-") && is_present(entry.path() / Manifest::kName);
      });
}

}  // namespace

bool has_current_export(const fs::path& run) {
  if (!is_present(run / "status.json") || !is_present(RunFolder::model_path(run))) return false;
  return Json::read(run / "status.json", "name the run's model/ or a checkpoint")["exit_status"].integer_or(-1) == 0;
}

InferenceSource::InferenceSource(Job& job, const OnDownload& on_download, Inputs::Use use)
    : job_(job), on_download_(on_download) {
  if (has_current_export(job.model.source)) {
    const fs::path model = RunFolder::model_path(job.model.source);
    const fs::path adapter = RunFolder::adapter_path(job.model.source);
    const bool is_qlora = job.model.quantize == Quantize::kToNf4 && is_present(adapter) &&
                          is_present(model / "config.json") &&
                          Json::read(model / "config.json", "export the run again")[kExpandedKey];
    job.model.source = (is_qlora ? adapter : model).string();
  } else if (holds_checkpoints(job.model.source)) {
    describe_by_checkpoint(job);
  }
  inputs_.emplace(job, on_download, use);
}

// The architecture and the tokenizer follow from the checkpoint's own copies.
void InferenceSource::describe_by_checkpoint(Job& job) {
  checkpoint_ = Checkpoint::find(job.model.source, "");
  log::info("using {}, after {}", checkpoint_->location(), count_of(checkpoint_->manifest().state.update, "update"));
  trained_ = job_of(checkpoint_->manifest().job, checkpoint_->location());
  trained_.model.verify_base &= job.model.verify_base;
  const std::string tokenizer = job.model.tokenizer;
  const Quantize quantize = job.model.quantize;
  job.model = trained_.model;
  if (quantize != Quantize::kAsStored) job.model.quantize = quantize;
  job.model.source = checkpoint_->location() + "/" + Checkpoint::kSourceFolder;
  job.model.tokenizer = tokenizer;
}

LoadedModel::OpenWeights InferenceSource::weights() {
  if (!checkpoint_) return [this](DType precision) -> SharedWeights { return inputs_->weights(precision); };
  const auto open_frozen_weights = [this] {
    const JobRecord& record = checkpoint_->manifest().job;
    pin_hub_commits(record.fingerprints);
    SharedWeights start =
        starting_weights(trained_, original_ ? *original_ : original_.emplace(trained_, on_download_));
    check_starting_weights(record, *start, trained_);
    return start;
  };
  return [this, open_frozen_weights](DType /*precision*/) {
    return quantized_as_asked(job_, inputs_->architecture(),
                              saved_tensors(checkpoint_, Kept::kWeights, opened_on_demand(open_frozen_weights)));
  };
}

}  // namespace trireme

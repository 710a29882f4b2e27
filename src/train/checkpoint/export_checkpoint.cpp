#include "train/checkpoint/export_checkpoint.h"

#include "job/job_file.h"
#include "train/checkpoint/saved_weights.h"
#include "train/export.h"
#include "train/job_identity.h"

namespace trireme {
namespace {

// The files that the run itself had ready for its export.
void take_saved_files(const Checkpoint& checkpoint, ModelFiles& files) {
  files.others.clear();
  for (size_t part = 0; part < checkpoint.manifest().parts.size(); ++part) {
    const fs::path name = checkpoint.manifest().parts[part].name;
    if (*name.begin() != Checkpoint::kSourceFolder) continue;
    if (name.filename() == "config.json") {
      files.config = checkpoint.read_part(part);
    } else {
      files.others.push_back({name.filename().string(), checkpoint.read_part(part)});
    }
  }
}

}  // namespace

Exported export_checkpoint(const ExportRequest& request, const OnDownload& on_download) {
  const std::shared_ptr<const Checkpoint> checkpoint = Checkpoint::find(request.checkpoint, "");
  const JobRecord& record = checkpoint->manifest().job;
  Job job = job_of(record, checkpoint->location());
  const Auto<DType> own_dtype = job.export_dtype;
  for (const std::string& assignment : request.overrides) apply_override(job, assignment);

  // The architecture follows from the checkpoint's own copies, so the model's folder is needed only for frozen weights.
  Job self_contained = job;
  self_contained.model.source = checkpoint->location() + "/" + Checkpoint::kSourceFolder;
  self_contained.model.tokenizer.clear();
  self_contained.data = {};
  Inputs inputs(self_contained, on_download);
  ModelFiles files(inputs);
  take_saved_files(*checkpoint, files);
  const bool base_is_as_recorded = !record.adapter_base.empty() && !job.origins.contains("model.source");
  if (!files.adapter_base.empty()) files.adapter_base = base_is_as_recorded ? record.adapter_base : job.model.source;

  const SharedWeights weights = saved_tensors(checkpoint, Kept::kWeights, opened_on_demand([&] {
                                                Inputs original(job, on_download);
                                                SharedWeights start = starting_weights(job, original);
                                                check_starting_weights(record, *start, job);
                                                return start;
                                              }));
  export_model(inputs.architecture(), *weights, files, job.export_dtype.value_or(own_dtype.value_or(DType::kF32)),
               request.folder);
  return {checkpoint->location(), checkpoint->manifest().state.update};
}

}  // namespace trireme

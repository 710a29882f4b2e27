#include "train/results.h"

#include "base/log.h"

namespace trireme {
namespace {

// Calls `write` for each folder. The adapter goes first: it is small, and holds all that was learnt.
void for_each_export(RunSetup& setup, const std::function<void(const ExportOptions&)>& write) {
  const Job& job = setup.resolution.job;
  ExportOptions options{.dtype = *job.export_dtype, .seed = static_cast<uint64_t>(job.train.seed)};
  if (setup.folder() != nullptr) options.inventory = &setup.folder()->inventory();
  if (job.model.export_lora == LoraExport::kBoth) {
    options.folder = RunFolder::adapter_path(job.output);
    options.as_adapter = true;
    write(options);
  }
  options.folder = RunFolder::model_path(job.output);
  options.as_adapter = job.model.export_lora == LoraExport::kAdapter;
  // Frozen weights are read from the base again, which may have been rewritten since the run loaded it.
  if (BaseHasher* hasher = setup.run_inputs->files.base_hasher()) {
    hasher->expect("this run", setup.record.base_hashes);
    hasher->begin();
    options.check_weights = [hasher] { hasher->verify(hasher->end()); };
  }
  write(options);
}

}  // namespace

void write_results(RunSetup& setup, Engine& engine, std::optional<int64_t> best, const RunState& last,
                   const Ranks& ranks, RunStatus& status) {
  ranks.now(Activity::kExporting);
  const ModelFiles& files = *setup.model_files;
  if (!best) {
    for_each_export(setup,
                    [&](const ExportOptions& options) { export_model(engine.step(), *setup.start, files, options); });
    engine.step().synchronize();
    status.model_update = status.last_update;
    status.eval_loss = last.eval_loss;
    status.eval_score = last.eval_score;
    return;
  }
  engine.step().synchronize();
  ranks.on_leader([&] {
    const std::shared_ptr<const Checkpoint> checkpoint = Checkpoint::find(setup.store.location(*best), "");
    log::info("the model is written from {}, which is the best", checkpoint->location());
    const SharedWeights weights = saved_tensors(checkpoint, Kept::kWeights, setup.start);
    for_each_export(setup, [&](const ExportOptions& options) {
      export_model(engine.step().settings().architecture, *weights, files, options);
    });
    status.eval_loss = checkpoint->manifest().state.eval_loss;
    status.eval_score = checkpoint->manifest().state.eval_score;
  });
  status.model_update = best;
}

}  // namespace trireme

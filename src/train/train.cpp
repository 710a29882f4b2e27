#include "train/train.h"

#include "base/log.h"
#include "base/wording.h"
#include "train/export.h"
#include "train/loop.h"

namespace trireme {
namespace {

void record_failure(const std::exception& exception, const Job& job, const Ranks& ranks, RunStatus& status) {
  const Error error = as_error(exception);
  const bool shared = dynamic_cast<const SharedError*>(&exception) != nullptr;
  status.exit_status = error.status();
  status.cause = error.what();
  status.remedy = error.remedy();
  status.rank = ranks.rank();
  log::write_to_file_only(log::Level::kError, status.cause);
  try {
    if (!shared || ranks.leads()) RunFolder::write_status(job.output, status);
  } catch (const std::exception&) {
    log::warning("status.json could not be written");  // and the first failure is the one to report
  }
}

}  // namespace

RunStatus train(const Job& job, const TrainOptions& options, const Ranks& ranks, const Observer& observer) {
  ranks.on_leader([&] { RunFolder::check(job, options.overwrite); });
  std::optional<Materials> materials;
  Schedule schedule;
  ranks.together([&] {
    materials.emplace(job, /*trains=*/true, observer.download);
    schedule = make_schedule(job, materials->train);
  });
  Resolution resolution = plan_here(job, *materials, ranks);

  // Only now, since the weights may be a long download.
  const std::unique_ptr<WeightSource> weights = open_weights(materials->inputs, ranks);
  resolution.job.export_dtype = job.export_dtype.value_or(weights->dtype());
  std::optional<ModelFiles> model_files;
  ranks.together([&] { model_files.emplace(materials->inputs); });
  log::info("auto: {}", describe_autos(job, resolution.job));

  std::optional<RunFolder> folder;
  ranks.on_leader([&] { folder.emplace(resolution.job, options.overwrite); });
  RunStatus status{.updates = schedule.updates};
  std::optional<log::ToFile> log_file;
  std::optional<Engine> engine;
  try {
    make_folder(RunFolder::log_path(job.output, ranks.rank()).parent_path());  // hosts need not share a disk
    log_file.emplace(RunFolder::log_path(job.output, ranks.rank()));
    engine.emplace(resolution, *materials->device, ranks.world(), *weights);
    status.startup_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - options.launched).count();

    TrainingLoop loop({job, schedule, materials->train, materials->eval, ranks, *engine, folder ? &*folder : nullptr,
                       observer, status});
    loop.run();
    export_model(engine->step(), *model_files, *resolution.job.export_dtype, RunFolder::model_path(job.output));
    loop.check_ending();

    status.rank_memory = ranks.world().exchange(fmt::format(
        R"({{"rank":{},"arena_bytes":{},"planned_host_bytes":{},"peak_resident_bytes":{}}})", ranks.rank(),
        engine->arena_bytes(), resolution.footprint.of_rank(ranks.rank()).host_bytes, peak_resident_bytes()));
    status.exit_status = ExitStatus::kDone;
    if (ranks.leads()) RunFolder::write_status(job.output, status);
    log::info("wrote {}; peak memory {}", RunFolder::model_path(job.output).string(),
              format_bytes(peak_resident_bytes()));
  } catch (const std::exception& exception) {
    record_failure(exception, job, ranks, status);
    throw;
  }
  return status;
}

}  // namespace trireme

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/files.h"
#include "import/foreign_checkpoints.h"
#include "import/foundry/sections.h"

namespace trireme::import::foundry {
namespace {

// Composer would invent a name, but a rerun must find the same folder.
std::string run_name(Translation& job) {
  const std::string from_environment =
      environment_variable("RUN_NAME")
          .value_or(environment_variable("COMPOSER_RUN_NAME").value_or(job.launch().file.stem().string()));
  const std::string given = job["run_name"].text();
  return given.empty() ? from_environment : given;
}

std::string place_of(Translation& job, const Entry& entry) {
  std::string place = entry.text();
  const std::string name = run_name(job);
  for (const auto& [field, value] : {std::pair<std::string, std::string>{"{run_name}", name}, {"{rank}", "0"}}) {
    for (size_t at = place.find(field); at != std::string::npos; at = place.find(field, at + value.size()))
      place.replace(at, field.size(), value);
  }
  return is_foreign_store(place) ? place : absolute_path(place);
}

bool is_on_disk(const std::string& place) { return place.starts_with('/'); }

bool is_from_composer(const std::string& place) {
  const std::string name = fs::path(place).filename().string();
  std::error_code ignored;
  return is_foreign_store(place) || name.find(".pt") != std::string::npos || name.find(".tar") != std::string::npos ||
         name.starts_with("latest-") || (name.starts_with("ep") && name.find("-ba") != std::string::npos) ||
         fs::exists(fs::path(place) / ".metadata", ignored);
}

// Whether it is save_folder itself, or a checkpoint in it.
bool is_in_save_folder(Translation& job, const std::string& place) {
  const fs::path folder = fs::path(place_of(job, job["save_folder"])) / "";
  const fs::path path = fs::path(place) / "";
  return job["save_folder"] && (path == folder || path.parent_path().parent_path() / "" == folder);
}

// Inside the folder that the job names for its results, if that is on a disk.
std::string output_for(Translation& job, const std::string& folder) {
  const std::string name = run_name(job);
  if (!is_on_disk(folder)) return absolute_path("runs/" + name);
  const fs::path path = folder;
  const bool parent_is_own = path.filename() == "checkpoints" && path.parent_path().filename() == name &&
                             path.parent_path() != fs::current_path();
  return (parent_is_own ? path.parent_path() : path / name).string();
}

void translate_checkpoints(Translation& job, const Entry& folder, const Entry& interval, const Batch& batch) {
  const std::string place = place_of(job, folder);
  if (is_foreign_store(place)) {
    job.cannot_run(folder, fmt::format("{} is neither a folder nor in S3", folder.shown()),
                   fmt::format("give {0}=FOLDER or {0}=s3://BUCKET/PREFIX", folder.key()), "checkpoint.folder");
  } else {
    job.set("checkpoint.folder", place, folder);
  }
  job.set("checkpoint.every", read_interval(interval, {1000}, batch), interval);

  const Entry keep = job["save_num_checkpoints_to_keep"];
  const int64_t count = keep.integer(-1, -1);
  if (count < 0 || !is_on_disk(place) || !job["save_folder"]) {
    job.set("checkpoint.keep", "all", keep, count < 0 ? "" : "it limits only Composer's own checkpoints on a disk");
  } else {
    job.set("checkpoint.keep", std::max<int64_t>(count, 1), keep);
  }
  refuse_to_ignore_checkpoints(job, "autoresume", place);
  if (!job["autoresume"].flag())
    job.differs("run again, the job resumes though autoresume is not set; --overwrite starts it anew");
}

void translate_export(Translation& job, const Entry& exporter) {
  const Entry entry = exporter["precision"];
  const std::string precision = entry.choice("float32 float16 bfloat16", "float32");
  job.set("export.dtype", precision == "float32" ? "fp32" : (precision == "float16" ? "fp16" : "bf16"), entry);
  job.differs(
      "the Hugging Face model is written once, at the end, to model/ in the output folder; `trireme export` makes one "
      "from any checkpoint");
}

}  // namespace

void translate_loading(Translation& job) {
  const Entry path = job["load_path"];
  const Entry weights_only = job["load_weights_only"];
  const std::string place = place_of(job, path);
  if (place.empty()) {
    weights_only.has_no_effect();
    job["load_ignore_keys"].has_no_effect();
    return;
  }
  const bool is_replaced = job.override_of("model.source") || job.override_of("train.from");
  const bool wants_whole_state = !weights_only.flag();
  if (wants_whole_state && !is_replaced && !is_from_composer(place) && is_in_save_folder(job, place)) {
    std::error_code ignored;
    if (is_on_disk(place) && !fs::exists(place, ignored))
      job.cannot_run(path, place + " is not here", "give load_path=null to start without it", "train.from");
    return job.differs("load_path is in save_folder, so the run resumes from the newest checkpoint there, if any");
  }
  if (wants_whole_state && (is_replaced || !is_from_composer(place))) {
    path.refuse("only weights can be loaded from outside save_folder, and load_weights_only is not set",
                "give load_weights_only=true; or to resume a run of Trireme's, name its folder as save_folder");
  } else if (job.override_of("model.source")) {
    job.set("model.init", "pretrained", path, "model.source stands in for it");
    return;
  } else if (is_from_composer(place)) {
    job.cannot_run(path, fmt::format("{} is a checkpoint of Composer's, which only Python can read", path.shown()),
                   "convert it with Foundry's convert_composer_to_hf.py, and give model.source=FOLDER "
                   "load_weights_only=true; or give load_path=null, and a run of Trireme's in save_folder resumes",
                   "train.from");
  }
  // Also if it cannot be read, so that the printed job does not start from other weights.
  job.set("train.from", is_foreign_store(place) ? absolute_path(fs::path(place).filename()) : place, path);
}

// If only hf_checkpointer saves, checkpoints take its folder and its interval.
void translate_saving(Translation& job, const Batch& batch) {
  const Entry exporter = job["callbacks.hf_checkpointer"];
  const bool by_composer = !job["save_folder"].text().empty();
  const Entry folder = by_composer ? job["save_folder"] : exporter["save_folder"];
  job.set("output", output_for(job, place_of(job, folder)), folder ? folder : job["run_name"],
          "for the metrics and the final model");
  if (exporter) translate_export(job, exporter);
  if (folder) {
    translate_checkpoints(job, folder, by_composer ? job["save_interval"] : exporter["save_interval"], batch);
  } else {
    job.set("checkpoint.every", std::nullopt, "there is no save_folder");
    for (const char* key : {"save_num_checkpoints_to_keep", "autoresume"}) job[key].has_no_effect();
  }
  if (by_composer) exporter["save_folder"].has_no_effect();
  (by_composer || !folder ? exporter["save_interval"] : job["save_interval"]).has_no_effect();
  if (!folder) job["save_interval"].has_no_effect();
}

}  // namespace trireme::import::foundry

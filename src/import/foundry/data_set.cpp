#include "import/foundry/data_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/files/formats.h"
#include "import/dataset_files.h"
#include "import/foundry/preprocessing.h"
#include "import/foundry/sections.h"
#include "store/remote_files.h"

namespace trireme::import::foundry {
namespace {

using Stream = DataSetOfLoader::Stream;

std::string supply(std::string_view key, std::string_view what) {
  return fmt::format("give {}={}{}", key, what, key == "data.eval" ? ", or data.eval=null to do without" : "");
}

std::string below(std::string folder, const std::string& name) {
  while (folder.ends_with('/')) folder.pop_back();
  return name.empty() ? folder : folder + "/" + name;
}

// Where there is a `remote`, `local` is only a cache of it. Empty if neither can be read.
std::string shard_folder(Translation& job, const Entry& stream, const std::string& split, std::string_view key) {
  const std::string local = stream["local"].text();
  const std::string remote = stream["remote"].text();
  if (local.empty() && remote.empty()) {
    stream.refuse("it names no data", "set hf_name, local, remote or streams");
    return "";
  }
  if (!remote.empty() && !is_foreign_store(remote)) {
    if (remote.starts_with("s3://")) job.differs("all shards are downloaded before the first update, not streamed");
    return below(absolute_path(remote), split);
  }
  std::string folder = below(absolute_path(local), split);
  std::error_code ignored;
  if (remote.empty() || (!local.empty() && fs::exists(folder + "/index.json", ignored))) return folder;
  job.cannot_run(stream["remote"], fmt::format("{} is neither a folder nor in S3", stream["remote"].shown()),
                 "copy the shards, and " + supply(key, "FOLDER"), key);
  return "";
}

// No streams if any of them cannot be read.
std::vector<Stream> read_streams(Translation& job, const Entry& dataset, std::string_view key) {
  constexpr double kMostRepeats = 1000;
  const std::string split = dataset["split"].text();
  if (!dataset["streams"]) {
    const std::string folder = shard_folder(job, dataset, split, key);
    return folder.empty() ? std::vector<Stream>() : std::vector<Stream>{{.files = {folder}}};
  }
  std::vector<Stream> streams;
  bool is_whole = true;
  for (const Entry& stream : dataset["streams"].children()) {
    const std::string folder = shard_folder(job, stream, stream["split"].text(split), key);
    const double repeat = stream["repeat"].number(1);
    const double proportion = stream["proportion"].number(0);
    is_whole = is_whole && !folder.empty();
    if (repeat < 0 || repeat > kMostRepeats || repeat != std::floor(repeat)) {
      stream["repeat"].refuse(fmt::format("{} is not a whole number up to {}", stream["repeat"].shown(), kMostRepeats),
                              "give each stream a proportion instead");
    } else if (repeat > 0 && (proportion != 0 || !stream["proportion"])) {
      streams.push_back({stream.name(), std::vector(static_cast<size_t>(repeat), folder), proportion});
    }
  }
  if (streams.empty()) dataset["streams"].refuse("no stream gives any sample", "add one, or raise its share");
  return is_whole ? streams : std::vector<Stream>();
}

DatasetRequest request_of(const Entry& dataset) {
  const Entry arguments = dataset["hf_kwargs"];
  return {.source = dataset["hf_name"].text(),
          .name = arguments["name"].text(),
          .data_dir = arguments["data_dir"].text(),
          .revision = arguments["revision"].text(),
          .data_files = read_data_files(arguments["data_files"]),
          .split = dataset["split"].required("name the split, as train").text("train")};
}

void find_files(Translation& job, const Entry& dataset, std::string_view key, DataSetOfLoader& set) {
  using enum DatasetFiles::Obstacle;
  const Entry name = dataset["hf_name"];
  const DatasetRequest request = request_of(dataset);
  if (is_foreign_store(request.source)) {
    job.cannot_run(name, fmt::format("{} is neither a folder nor in S3", name.shown()),
                   "copy the file, and " + supply(key, "FILE"), key);
    return;
  }
  if (request.source.starts_with("s3://")) {
    // Foundry looks for SPLIT.csv, .json, .jsonl and .parquet.
    set.streams = {{.files = {below(request.source, request.split + ".[cjp]*")}}};
    return;
  }

  const DatasetFiles found = find_dataset_files(request);
  if (found.obstacle == kInvalid) {
    dataset["split"].refuse(found.problem, "name a split that the data has");
  } else if (found.obstacle != kNone) {
    job.cannot_run(name, found.problem, supply(key, "FILE"), key);
  }
  if (found.obstacle == kInvalid || found.obstacle == kUnknown) return;
  set.streams = {{.files = found.files}};
  if (job.override_of(key)) return;
  set.slice = found.slice;
  const auto is_unnamed = [](const std::string& file) { return format_by_name(file) == FileFormat::kAuto; };
  if (found.obstacle == kNone && std::ranges::any_of(found.files, is_unnamed)) set.format = found.format;
}

void read_preprocessing(Translation& job, const Entry& dataset, std::string_view key, DataSetOfLoader& set) {
  const Entry function = dataset["preprocessing_fn"];
  if (function.is_map()) {
    set.prompt_column = function["prompt"].required("name the prompt's column").text();
    set.response_column = function["response"].required("name the response's column").text();
  } else if (const auto built_in = built_in_preprocessing(function.text(dataset["hf_name"].text()))) {
    set.row_template = *built_in;
  } else if (function) {
    job.cannot_run(function, fmt::format("{} is Python, which cannot run here", function.shown()),
                   "save its results as JSON Lines with prompt and response, and " + supply(key, "FILE"), key);
    set.streams.clear();
  }
}

}  // namespace

bool is_foreign_store(std::string_view place) {
  if (place.starts_with("s3://") || place.starts_with("file://")) return false;
  return is_url(place) || place.starts_with("dbfs:");
}

std::vector<std::string> DataSetOfLoader::files() const {
  std::vector<std::string> all;
  for (const Stream& stream : streams) all.insert(all.end(), stream.files.begin(), stream.files.end());
  return all;
}

DataSetOfLoader read_data_set(Translation& job, const Entry& dataset, std::string_view key) {
  DataSetOfLoader set;
  if (!dataset["hf_name"]) {
    set.streams = read_streams(job, dataset, key);
    return set;
  }
  for (const Entry& other : {dataset["local"], dataset["remote"], dataset["streams"]}) {
    if (!other) continue;
    other.refuse(fmt::format("{} and hf_name {} both name the data", other.shown(), dataset["hf_name"].shown()),
                 "remove one of them");
  }
  find_files(job, dataset, key, set);
  read_preprocessing(job, dataset, key, set);
  return set;
}

}  // namespace trireme::import::foundry

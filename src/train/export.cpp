#include "train/export.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "store/weight_files.h"

namespace trireme {
namespace {

std::string config_that_stops_at(const fs::path& path, std::optional<int32_t> eos) {
  const Json source = Json::read(path, "correct the file");
  nlohmann::json config = source.raw();
  if (std::vector<int32_t> ids = read_eos_ids(source); eos && std::ranges::count(ids, *eos) == 0) {
    log::info("the exported {} will list the tokenizer's EOS, {}, in eos_token_id", path.filename().string(), *eos);
    ids.insert(ids.begin(), *eos);
    config["eos_token_id"] = ids.size() == 1 ? nlohmann::json(*eos) : nlohmann::json(ids);
  }
  return config.dump(2) + "\n";
}

std::string config_with_dtype(const std::string& text, DType dtype) {
  nlohmann::json config = nlohmann::json::parse(text);
  // Transformers 4 reads the first, and 5 the second.
  config["torch_dtype"] = config["dtype"] =
      dtype == DType::kBF16 ? "bfloat16" : (dtype == DType::kF16 ? "float16" : "float32");
  return config.dump(2) + "\n";
}

// Returns, on rank 0, the name of a tensor that fp16 could not hold; else nothing.
std::string write_weights(Step& step, DType dtype, const fs::path& folder) {
  if (step.placement().mesh().world().rank() != 0) {
    step.collect_weights({});
    return "";
  }
  std::vector<TensorSpec> specs;
  for (const Unit& unit : step.placement().table().units()) {
    for (const Parameter& parameter : unit.parameters) specs.push_back({parameter.name, dtype, parameter.shape()});
  }
  fs::create_directories(folder);
  WeightFilesWriter writer(folder, std::move(specs));
  std::vector<std::byte> stored;
  std::string too_large;
  step.collect_weights([&](const Parameter& parameter, std::span<const float> values) {
    const auto overflows = [](float value) { return std::fabs(value) > Float16::kLargest; };
    if (dtype == DType::kF16 && std::ranges::any_of(values, overflows)) too_large = parameter.name;
    stored.resize(values.size() * size_of(dtype));
    convert_on_host(stored.data(), dtype, values.data(), DType::kF32, std::ssize(values));
    writer.append(stored);
  });
  writer.finish();
  return too_large;
}

}  // namespace

ModelFiles::ModelFiles(Inputs& inputs) {
  const std::optional<int32_t> eos = inputs.tokenizer_if_used() != nullptr ? inputs.tokenizer().eos() : std::nullopt;
  config = config_that_stops_at(inputs.config_file(), eos);
  if (const auto path = inputs.generation_config_file())
    others.push_back({"generation_config.json", config_that_stops_at(*path, eos)});
  const fs::path tokenizer = inputs.tokenizer_folder();
  for (const std::string& name : tokenizer_file_names()) {
    if (fs::exists(tokenizer / name)) others.push_back({name, read_file(tokenizer / name)});
  }
}

void export_model(Step& step, const ModelFiles& files, DType dtype, const fs::path& folder) {
  Collectives& world = step.placement().mesh().world();
  const fs::path draft = folder.string() + ".draft";
  if (const std::string too_large = world.exchange(write_weights(step, dtype, draft)).front(); !too_large.empty()) {
    log::warning("{} is too large for fp16, so the model is written in bf16", too_large);
    dtype = DType::kBF16;
    write_weights(step, dtype, draft);
  }
  if (world.rank() != 0) return;
  write_file_atomically(draft / "config.json", config_with_dtype(files.config, dtype));
  for (const ModelFiles::Entry& entry : files.others) write_file_atomically(draft / entry.name, entry.contents);
  fs::rename(draft, folder);
}

}  // namespace trireme

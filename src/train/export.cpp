#include "train/export.h"

#include <nlohmann/json.hpp>

#include "store/weight_files.h"

namespace trireme {
namespace {

std::string config_with_dtype(const fs::path& path, DType dtype) {
  nlohmann::json config = Json::read(path, "restore the file").raw();
  // Transformers 4 reads the first, and 5 the second.
  config["torch_dtype"] = config["dtype"] =
      dtype == DType::kBF16 ? "bfloat16" : (dtype == DType::kF16 ? "float16" : "float32");
  return config.dump(2) + "\n";
}

std::vector<TensorSpec> specs_of(const ParameterTable& table, DType dtype) {
  std::vector<TensorSpec> specs;
  for (const Unit& unit : table.units()) {
    for (const Parameter& parameter : unit.parameters) specs.push_back({parameter.name, dtype, parameter.shape()});
  }
  return specs;
}

}  // namespace

ModelFiles::ModelFiles(Inputs& inputs, DType weights_dtype) : dtype(weights_dtype) {
  entries.push_back({"config.json", config_with_dtype(inputs.config_file(), dtype)});
  if (const auto path = inputs.generation_config_file())
    entries.push_back({"generation_config.json", read_file(*path)});
  const fs::path tokenizer = inputs.tokenizer_folder();
  for (const std::string& name : tokenizer_file_names()) {
    if (fs::exists(tokenizer / name)) entries.push_back({name, read_file(tokenizer / name)});
  }
}

void export_model(Step& step, const ModelFiles& files, const fs::path& folder) {
  if (step.placement().mesh().world().rank() != 0) return step.collect_weights({});

  const fs::path draft = folder.string() + ".draft";
  fs::create_directories(draft);
  WeightFilesWriter writer(draft, specs_of(step.placement().table(), files.dtype));
  std::vector<std::byte> stored;
  step.collect_weights([&](const Parameter& /*parameter*/, std::span<const float> values) {
    stored.resize(values.size() * size_of(files.dtype));
    convert_on_host(stored.data(), files.dtype, values.data(), DType::kF32, std::ssize(values));
    writer.append(stored);
  });
  writer.finish();
  for (const ModelFiles::Entry& entry : files.entries) write_file_atomically(draft / entry.name, entry.contents);
  fs::rename(draft, folder);
}

}  // namespace trireme

#include "job/model_origin.h"

#include <algorithm>

#include "base/log.h"
#include "model/peft.h"

namespace trireme {
namespace {

std::optional<fs::path> find_adapter(ModelSource& source) {
  try {
    return source.find(kAdapterConfigFile);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// A relative path is taken from the adapter's folder, if it leads to anything from there.
std::string base_of(const fs::path& adapter_config) {
  const Json config = Json::read(adapter_config,
                                 "set base_model_name_or_path to the base model's folder or Hub name; or, to use whole "
                                 "weights that lie beside it, remove this file");
  const Json base = config["base_model_name_or_path"];
  std::string name = base.string();
  const fs::path beside = adapter_config.parent_path() / name;
  std::error_code ignored;
  if (fs::is_directory(beside, ignored)) return fs::weakly_canonical(beside).string();
  if (name.starts_with("s3://") || fs::is_directory(name, ignored)) return name;
  if (!looks_like_hub_name(name)) base.fail(base.shown() + " is neither a folder nor a Hub name");
  return config["revision"] ? name + "@" + config["revision"].string() : name;
}

}  // namespace

ModelOrigin::ModelOrigin(const std::string& name, bool verifies_base, const OnDownload& on_download)
    : own_(name, on_download) {
  std::optional<fs::path> adapter;
  try {
    config_file_ = own_.require("config.json");
    adapter = find_adapter(own_);
  } catch (const InputError&) {
    adapter = find_adapter(own_);
    if (!adapter) throw;
  }
  // Whole weights beside an adapter may or may not have it merged in. The base that it names is right either way.
  if (adapter) base_.emplace(base_of(*adapter), on_download);
  hasher_ = std::make_unique<BaseHasher>(base().name(), verifies_base);
  if (!adapter) return;

  log::info("{} is an adapter for {}, whose weights are the ones that are read", name, base_->name());
  const std::optional<fs::path> adapted = own_.find(kAdaptedConfigFile);
  if (adapted || config_file_.empty()) config_file_ = adapted ? *adapted : base_->require("config.json");
  adapter_.emplace(*adapter, read_model_config(config_file_).architecture);
  is_untied_ = adapter_->unties && !adapted;  // Trireme's own adapters say in their config how they were trained
}

Json ModelOrigin::base_config() {
  return Json::read(base().require("config.json"), "use the config.json that came with the weights");
}

bool ModelOrigin::base_is_quantized() {
  const Json config = base_config();
  return config["quantization_config"] || text_config(config)["quantization_config"];
}

Lora ModelOrigin::saved_lora(const Architecture& architecture) {
  return trireme::saved_lora(architecture, own_.require(kAdapterWeightsFile).parent_path());
}

std::vector<int32_t> ModelOrigin::base_eos_ids() {
  const std::optional<fs::path> path = base().find("generation_config.json");
  // If that file lists none, Transformers stops nowhere: it does not fall back on config.json.
  return read_eos_ids(path ? Json::read(*path, "correct the file or remove it") : base_config());
}

std::optional<fs::path> ModelOrigin::find(std::string_view file) {
  std::optional<fs::path> path = own_.find(file);
  return path || !base_ ? path : base_->find(file);
}

fs::path ModelOrigin::fetch(std::span<const std::string> files) {
  const auto is_own = [&](const std::string& file) { return own_.find(file).has_value(); };
  return (!base_ || std::ranges::any_of(files, is_own) ? own_ : *base_).fetch(files);
}

std::vector<std::string> ModelOrigin::list(const std::string& subfolder) {
  std::vector<std::string> names = own_.list(subfolder);
  return !names.empty() || !base_ ? names : base_->list(subfolder);
}

std::unique_ptr<WeightSource> ModelOrigin::weights(const Architecture& architecture, uint64_t seed, DType precision) {
  if (!base_) return pretrained_weights(architecture, own_.fetch_weights(), seed, hasher_.get());
  Architecture base = architecture;
  const Architecture stored = read_model_config(base_config()).architecture;
  base.stored_vocabulary = stored.vocabulary < architecture.vocabulary ? stored.vocabulary : 0;
  base.stored_tied = stored.head.tied;
  if (base.classifier) base.classifier->is_new = true;  // an adapter holds its own
  if (const std::optional<fs::path> hashes = own_.find(kBaseHashesFile))
    hasher_->expect("the adapter " + own_.name(), read_base_hashes(*hashes));
  return adapted_weights(architecture, pretrained_weights(base, base_->fetch_weights(), seed, hasher_.get()),
                         own_.require(kAdapterWeightsFile).parent_path(),
                         precision == DType::kF32 ? std::nullopt : std::optional(seed));
}

}  // namespace trireme

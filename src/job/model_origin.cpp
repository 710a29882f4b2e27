#include "job/model_origin.h"

#include <algorithm>

#include "base/log.h"
#include "model/config.h"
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
  const Json config = Json::read(adapter_config, "set base_model_name_or_path to the base model's folder or Hub name");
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

ModelOrigin::ModelOrigin(const std::string& name, const OnDownload& on_download) : own_(name, on_download) {
  try {
    config_file_ = own_.require("config.json");
    return;
  } catch (const InputError&) {
    const std::optional<fs::path> adapter = find_adapter(own_);
    if (!adapter) throw;
    base_.emplace(base_of(*adapter), on_download);
  }
  log::info("{} is an adapter for {}", name, base_->name());
  const std::optional<fs::path> adapted = own_.find(kAdaptedConfigFile);
  config_file_ = adapted ? *adapted : base_->require("config.json");
}

std::optional<fs::path> ModelOrigin::find(std::string_view file) {
  std::optional<fs::path> path = own_.find(file);
  return path || !base_ ? path : base_->find(file);
}

fs::path ModelOrigin::fetch(std::span<const std::string> files) {
  const auto is_own = [&](const std::string& file) { return own_.find(file).has_value(); };
  return (!base_ || std::ranges::any_of(files, is_own) ? own_ : *base_).fetch(files);
}

std::unique_ptr<WeightSource> ModelOrigin::weights(const Architecture& architecture, uint64_t seed) {
  if (!base_) return pretrained_weights(architecture, own_.fetch_weights(), seed);
  Architecture base = architecture;
  const int64_t stored = read_model_config(base_->require("config.json")).architecture.vocabulary;
  base.stored_vocabulary = stored < architecture.vocabulary ? stored : 0;
  return adapted_weights(architecture, pretrained_weights(base, base_->fetch_weights(), seed),
                         own_.require(kAdapterWeightsFile).parent_path());
}

}  // namespace trireme

#include "model/config.h"

#include "base/error.h"
#include "fuzz/targets.h"

namespace trireme::fuzz {

void config(const Input& input) {
  const ModelConfig read = read_model_config(Json::parse(input["config.json"], "config.json", "write JSON"));
  const Architecture& a = read.architecture;
  expect(a.vocabulary > 0 && a.width > 0 && !a.blocks.empty(), "a model has a vocabulary, a width and blocks");

  const std::string text = exported_config(read.text, DType::kBF16, a.classifier.has_value());
  const Architecture again = read_model_config(Json::parse(text, "export", "none")).architecture;
  expect(again.vocabulary == a.vocabulary && again.width == a.width && again.blocks.size() == a.blocks.size(),
         "an exported config describes the same model");
}

}  // namespace trireme::fuzz

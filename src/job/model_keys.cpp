#include "job/keys.h"

namespace trireme {

std::vector<Key> model_keys() {
  using namespace codec;
  return {
      key("model.source", FIELD(model.source), folder_or_hub_name()),
      key("model.init", FIELD(model.pretrained), choice<bool>({{"pretrained", true}, {"random", false}})),
      key("model.tokenizer", FIELD(model.tokenizer), or_null(folder_or_hub_name())),
      not_yet("model.lora", "LoRA"),
  };
}

}  // namespace trireme

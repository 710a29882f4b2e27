#include "import/tool.h"

#include "import/omegaconf.h"
#include "import/trainer/trainer.h"
#include "import/torchtune/torchtune.h"

namespace trireme::import {

std::vector<std::string> prepare_omegaconf(Node& document, const Launch& launch, std::vector<Problem>& problems) {
  for (const std::string& assignment : launch.overrides) apply_dotted_override(document, assignment);
  return interpolate(document, problems);
}

std::span<const Tool> tools() {
  static const std::vector<Tool> all = {
      // Transformers
      trainer_tool(),

      // torchtune
      torchtune_tool(),

      // LLM Foundry
  };
  return all;
}

}  // namespace trireme::import

#include "import/tool.h"

#include "import/foundry/foundry.h"
#include "import/omegaconf.h"
#include "import/torchtune/torchtune.h"
#include "import/trainer/trainer.h"

namespace trireme::import {

std::optional<std::string> Launch::override_of(std::string_view key) const {
  std::optional<std::string> last;
  for (const std::string& assignment : own_overrides) {
    if (assignment.starts_with(std::string(key) + "=")) last = assignment.substr(key.size() + 1);
  }
  return last;
}

std::vector<std::string> prepare_omegaconf(Node& document, const Launch& launch, std::vector<Problem>& problems) {
  for (const std::string& assignment : launch.overrides) apply_dotted_override(document, assignment);
  return interpolate(document, problems);
}

std::span<const Tool> tools() {
  static const std::vector<Tool> all = {trainer_tool(), torchtune_tool(), foundry_tool()};
  return all;
}

}  // namespace trireme::import

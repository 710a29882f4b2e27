#include "job/model_description.h"

namespace trireme {

ModelConfig describe_model(const Job& /*job*/, const fs::path& config_file,
                           const std::function<const Tokenizer&()>& /*tokenizer*/) {
  return read_model_config(config_file);
}

}  // namespace trireme

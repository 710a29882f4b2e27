#pragma once

#include <functional>

#include "job/job.h"
#include "model/config.h"
#include "text/tokenizer.h"

namespace trireme {

// The model that the job trains: its config.json, changed as the `model` keys ask. `tokenizer` is called only if the
// vocabulary depends on it, and has the job's added tokens. `base_name` is ModelOrigin's.
ModelConfig describe_model(const Job& job, const fs::path& config_file,
                           const std::function<const Tokenizer&()>& tokenizer, const std::string& base_name);

}  // namespace trireme

#pragma once

// Each family's reader of config.json. Absent keys take the defaults of the family's config class in Transformers.

#include "model/architecture.h"

namespace trireme {

Architecture read_llama(const Json& config);  // Llama 2, 3, 3.1 and 3.2, and SmolLM2
Architecture read_mistral(const Json& config);
Architecture read_qwen2(const Json& config);  // and Qwen2.5
Architecture read_qwen3(const Json& config);
Architecture read_gpt2(const Json& config);
Architecture read_mpt(const Json& config);
Architecture read_bert(const Json& config);
Architecture read_roberta(const Json& config);

}  // namespace trireme

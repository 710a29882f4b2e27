#pragma once

#include "model/architecture.h"

namespace trireme {

// Llama 2, 3, 3.1 and 3.2, and SmolLM2. Absent keys take the defaults of Transformers' LlamaConfig.
Architecture read_llama(const Json& config);

}  // namespace trireme

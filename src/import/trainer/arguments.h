#pragma once

#include <string>
#include <vector>

#include "import/tool.h"

namespace trireme::import::trainer {

// Flags alone, a DeepSpeed JSON, or a file of arguments.
bool recognises(const Node& document, const Launch& launch);

// Makes one map of all arguments. One that names a JSON file, or is JSON, becomes that JSON: so a DeepSpeed config
// lies under `deepspeed`, however it was given.
std::vector<std::string> gather_arguments(Node& document, const Launch& launch, std::vector<Problem>& problems);

}  // namespace trireme::import::trainer

#pragma once

#include "import/tool.h"

namespace trireme::import {

// The configs of torchtune's full and LoRA fine-tuning recipes, from release 0.2 on.
Tool torchtune_tool();

}  // namespace trireme::import

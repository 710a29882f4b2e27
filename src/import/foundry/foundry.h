#pragma once

#include "import/tool.h"

namespace trireme::import {

// The YAML files of LLM Foundry's `train.py`, alone or as the `parameters` of an MCLI job.
Tool foundry_tool();

}  // namespace trireme::import

#pragma once

#include "import/tool.h"

namespace trireme::import {

// Transformers' Trainer: the flags of a launch script or a file of them, with or without a DeepSpeed JSON.
Tool trainer_tool();

}  // namespace trireme::import

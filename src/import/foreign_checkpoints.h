#pragma once

#include <string>

#include "import/translation.h"

namespace trireme::import {

// The other tool would go on from its own checkpoints in `folder`, if its flag `resumes` is set. Trireme cannot read
// them, and would start from nothing, so the job cannot run, unless Trireme has a checkpoint there too.
void refuse_to_ignore_checkpoints(Translation& job, std::string_view resumes, const std::string& folder);

}  // namespace trireme::import

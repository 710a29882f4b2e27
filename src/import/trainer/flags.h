#pragma once

#include <span>
#include <string>
#include <vector>

#include "import/document.h"
#include "import/ledger.h"

namespace trireme::import::trainer {

// Reads `words` as HfArgumentParser does, into entries of `arguments`. A later flag replaces an earlier one.
// `names` are the flags that exist, which may be shortened; any other is kept as it was written.
void read_flags(std::span<const std::string> words, std::vector<std::string> names, Node& arguments,
                std::vector<Problem>& problems);

}  // namespace trireme::import::trainer

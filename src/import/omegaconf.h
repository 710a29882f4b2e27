#pragma once

// The conventions of OmegaConf, in which LLM Foundry's and torchtune's files are written.

#include <string_view>
#include <vector>

#include "import/document.h"
#include "import/ledger.h"

namespace trireme::import {

// `a.b=value` merges a value in YAML into the tree, and `~a.b` removes a key.
void apply_dotted_override(Node& root, std::string_view assignment);

// Replaces each `${a.b}`, `${.sibling}` and `${oc.env:NAME,default}`. A value that cannot be resolved becomes null,
// with a problem. Returns the top-level keys that were referred to.
std::vector<std::string> interpolate(Node& root, std::vector<Problem>& problems);

}  // namespace trireme::import

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "import/ledger.h"

namespace trireme::import {

class Translation;

// What the user gave.
struct Launch {
  fs::path file;                           // empty if there are only flags
  std::vector<std::string> overrides;      // key=value
  std::vector<std::string> flags;          // what followed `--`
  int ranks = 0;                           // 0 if it is not known
  bool may_ask_s3 = false;                 // only training may, and of its ranks only the first
  std::vector<std::string> own_overrides;  // those in Trireme's keys, which import_job takes out of `overrides`

  // What the command line gives for this key of Trireme's.
  std::optional<std::string> override_of(std::string_view key) const;
};

// A tool whose jobs are translated.
struct Tool {
  std::string_view name;  // "LLM Foundry"
  KeyRules rules;
  // By its content, before any override.
  bool (*recognises)(const Node& document, const Launch& launch) = nullptr;
  // Makes the tree that is translated, from the file's and from those overrides that are in the tool's own keys.
  // Returns the top-level keys that were used only as variables, or at least as such.
  std::vector<std::string> (*prepare)(Node& document, const Launch& launch, std::vector<Problem>& problems) = nullptr;
  void (*translate)(Translation& translation) = nullptr;
  // How users write a key, if not with dots.
  Ledger::Spelling spelling;
};

// The `prepare` of a file in OmegaConf: overrides, then interpolation.
std::vector<std::string> prepare_omegaconf(Node& document, const Launch& launch, std::vector<Problem>& problems);

// In the order in which they are asked whether a job is theirs.
std::span<const Tool> tools();

}  // namespace trireme::import

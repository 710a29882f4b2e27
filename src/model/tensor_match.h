#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/architecture.h"
#include "model/expert_files.h"
#include "model/wrapper.h"

namespace trireme {

// Which of the files' tensors is which of the model's, whatever older or other classes called them.
struct TensorMatch {
  // A missing, unexpected, misshapen or unreadable tensor is an InputError that lists the names. Logs what it ignores.
  TensorMatch(const Architecture& architecture, const DecodedFiles& files, const fs::path& folder);

  std::map<std::string, const StoredTensor*> by_name;  // by Parameter::Stored::name; what is new has no entry
  // Experts that are stored one by one are here instead.
  std::map<std::string, std::vector<const StoredTensor*>> by_expert;
  std::map<std::string, const StoredTensor*> extra;  // other tasks' heads, by their names in an export
  const StoredTensor* tied_copy = nullptr;           // of the embedding, under the head's name
  WrapperFiles wrapper;                              // is empty unless the model is wrapped
  std::string place;                                 // for errors
};

// The names of the tensors that the architecture takes for quantised, though files with tensors of these names hold
// them as they are.
std::vector<std::string> not_stored_quantized(const Architecture& architecture, std::span<const std::string> names);

// "\n  2 missing: a and b", or nothing.
std::string list_problems(std::string_view kind, const std::vector<std::string>& names);

}  // namespace trireme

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
  // A missing, unexpected, misshapen or quantised tensor is an InputError that lists the names. Logs what it ignores.
  TensorMatch(const Architecture& architecture, const WeightFiles& files, const fs::path& folder);

  std::map<std::string, const StoredTensor*> by_name;  // by Parameter::Stored::name; what is new has no entry
  // Experts that are stored in another form are in one of these two instead.
  std::map<std::string, std::vector<const StoredTensor*>> by_expert;
  std::map<std::string, Mxfp4Tensors> packed;
  std::map<std::string, const StoredTensor*> extra;  // other tasks' heads, by their names in an export
  const StoredTensor* tied_copy = nullptr;           // of the embedding, under the head's name
  WrapperFiles wrapper;                              // is empty unless the model is wrapped
  std::string place;                                 // for errors
};

// "\n  2 missing: a and b", or nothing.
std::string list_problems(std::string_view kind, const std::vector<std::string>& names);

}  // namespace trireme

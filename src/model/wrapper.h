#pragma once

// A text model that is published inside a multimodal wrapper. Its parameters have the names that Transformers gives
// them in memory, which PEFT's adapters use too. Its export must be able to replace the source in a server, so that has
// the source's names, and all of the source's other tensors.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/decoded_files.h"

namespace trireme {

// TensorNames::base of such a model.
inline constexpr std::string_view kWrappedBase = "model.language_model.";

// The name in memory of a wrapper's tensor, which files may have under an older one.
std::string name_in_memory(std::string name);
// False for a tensor of a vision tower, a projector or the like.
bool is_of_text_model(const std::string& name);

// What an export takes from a wrapper's files. Towers are too large to be held in memory and in every checkpoint, so
// they are copied from the source, as frozen weights are.
struct WrapperFiles {
  const DecodedFiles& files;
  std::map<std::string, std::string> names;  // in the files, by those in memory
  std::vector<const StoredTensor*> others;

  // Also for a tensor that the files lack, such as a head that the job has untied.
  std::string name_in_files(const std::string& name) const;
};

}  // namespace trireme

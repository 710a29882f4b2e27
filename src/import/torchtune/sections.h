#pragma once

// The parts of torchtune's importer.

#include <cstdint>
#include <string>
#include <string_view>

#include "import/translation.h"

namespace trireme::import::torchtune {

KeyRules rules();

// The Python callable that a section names. Its other keys are the arguments.
struct Component {
  // Records a problem if the section names none.
  explicit Component(const Entry& its_section);

  // The arguments then go unjudged.
  void refuse(std::string_view reason, std::string_view remedy) const;
  // `name`, or nothing for a callable that is not torchtune's own.
  std::string_view own_name() const { return path.starts_with("torchtune.") ? std::string_view(name) : ""; }

  Entry section;
  Entry entry;
  std::string path;  // "torch.optim.AdamW"
  std::string name;  // "AdamW"
};

// A config says nothing of its release, but 0.2 had the checkpointers in another module. Some defaults differed then.
bool is_of_release_0_2(Translation& t);

bool is_dpo(Translation& t);

void translate_model(Translation& t);
// Returns the tokens in a packed row, or 0 if rows are not packed.
int64_t translate_data(Translation& t);
void translate_training(Translation& t, int64_t packed_length);
void translate_run(Translation& t);

}  // namespace trireme::import::torchtune

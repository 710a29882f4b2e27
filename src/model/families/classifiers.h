#pragma once

#include <string>

#include "base/json.h"
#include "model/architecture.h"

namespace trireme {

// The family's class for sequence classification in Transformers; empty if it has none.
std::string classifier_class(const Architecture& architecture);

// Puts that class's head in the place of the language model's. Its classes are those of the config's `id2label`.
void add_classifier(Architecture& architecture, const Json& config);

// Leaves a model that only pools its last hidden states.
void remove_head(Architecture& a);

}  // namespace trireme

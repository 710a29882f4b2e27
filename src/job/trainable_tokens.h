#pragma once

#include "job/inputs.h"

namespace trireme {

// Gives the architecture the job's model.trainable_tokens. For `auto`, those are the ones of the adapter that the job
// starts from; and once the training samples have been read, the template's special tokens too if its turn end is new.
// If there are any, the job's added tokens are among them, and the tables stay frozen.
void choose_trainable_tokens(const Job& job, Inputs& inputs, Architecture& architecture);

}  // namespace trireme

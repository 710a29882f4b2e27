#pragma once

#include "import/rules.h"

namespace trireme::import::trainer {

KeyRules argument_rules();   // TrainingArguments, of Transformers 4.29 to 5 and of optimum-neuron
KeyRules script_rules();     // what training scripts add to those
KeyRules deepspeed_rules();  // the JSON, which lies under `deepspeed`

// All three.
KeyRules rules();

}  // namespace trireme::import::trainer

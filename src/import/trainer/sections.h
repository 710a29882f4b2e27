#pragma once

// The parts of the translation.

#include <cstdint>

#include "import/trainer/agreement.h"
#include "import/translation.h"

namespace trireme::import::trainer {

// The Trainer leaves the data to the script, which is known only by its flags.
enum class Script {
  kAlpaca,            // Stanford Alpaca's, and those that were made from it
  kLanguageModeling,  // run_clm.py and run_mlm.py
  kLlamaFactory,
  kOther,
};

// TRL has a script for each, and nothing in a job names it. So the flags tell, or else objective.name.
enum class Objective { kImitation, kDpo, kReward, kGrpo, kClassification };

Objective objective_of(const Node& flags, const Launch& launch);
Script script_of(const Node& flags, Objective objective);

void translate_objective(Translation& t, Objective objective);
void translate_model(Translation& t);
// Returns whether there are adapters.
bool translate_lora(Translation& t, Script script);

// When to evaluate, save and log. Returns whether the job evaluates at all.
bool translate_intervals(Translation& t);

struct DataUse {
  Script script;
  Objective objective;
  bool evaluates;
  bool has_adapters;
};

// These return the length of a row if the script packs several samples into one, or else 0.
int64_t translate_data(Translation& t, const DataUse& use);
int64_t translate_llama_factory_data(Translation& t, const DataUse& use);

// Returns the ranks that share one batch: the tensor degree times the pipeline degree.
int64_t translate_layout(Translation& t, Script script);
void translate_precision(Translation& t);

// The batch, the order, the length of the run and how the loss is averaged.
void translate_batches(Translation& t, Objective objective, int64_t model_ranks, int64_t packed_length);

constexpr double kDefaultRate = 5e-5;  // of --learning_rate

// Returns the optimizer's learning rate.
Number translate_optimizer(Translation& t);
void translate_schedule(Translation& t, const Number& rate);

}  // namespace trireme::import::trainer

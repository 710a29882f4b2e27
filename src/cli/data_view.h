#pragma once

#include <span>

#include "cli/arguments.h"
#include "cli/console.h"
#include "data/sample.h"
#include "model/architecture.h"
#include "text/tokenizer.h"

namespace trireme {

// `trireme data`: the samples as the model sees them.
void show_data(const Arguments& arguments, Console& console);

// The first `limit` samples with their targets marked, as text or else as ids; then the counts and lengths of all.
void print_samples(const SampleSet& samples, int64_t limit, const Tokenizer* tokenizer);

// Each line can be read back as a row of ids.
void print_samples_as_json(const SampleSet& samples, int64_t limit, std::span<const IdChannel> channels = {});

}  // namespace trireme

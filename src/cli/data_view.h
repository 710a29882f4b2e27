#pragma once

#include "data/sample.h"
#include "text/tokenizer.h"

namespace trireme {

// The first `limit` samples with their targets marked, as text or else as ids; then the counts and lengths of all.
void print_samples(const SampleSet& samples, int64_t limit, const Tokenizer* tokenizer);

void print_samples_as_json(const SampleSet& samples, int64_t limit);

}  // namespace trireme

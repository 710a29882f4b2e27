#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/objective_section.h"

namespace trireme {

// Throws an InputError unless the scorer's program can be found.
void require_program(const ScorerSpec& scorer, const std::string& place);

// Runs the program once, with `input` on its stdin, and returns the `count` numbers that it writes, a line each.
// Any other outcome is a RunError that quotes the end of its stderr. Nothing that it started outlives the call.
std::vector<double> run_scorer_command(const ScorerSpec& scorer, const std::string& place, std::string_view input,
                                       size_t count);

}  // namespace trireme

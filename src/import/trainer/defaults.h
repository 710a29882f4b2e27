#pragma once

// TRL and optimum-neuron take the Trainer's flags, but give some of them other defaults. Each is known by the flags
// that it alone has.

#include <initializer_list>
#include <string_view>

#include "import/translation.h"

namespace trireme::import::trainer {

// One of them is given, and not null.
bool sets_any(const Node& flags, std::initializer_list<std::string_view> names);
bool has_trl_flags(const Node& flags);

// Adds those defaults as if they had been given, with the library for their origin.
void add_library_defaults(Node& flags, const Launch& launch);
// Says which were added.
void name_library_defaults(Translation& t);

}  // namespace trireme::import::trainer

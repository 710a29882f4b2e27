#pragma once

#include <string>
#include <vector>

#include "import/entry.h"

namespace trireme::import {

// The names in an argument, which scripts take in many forms: as several values, or as one with spaces or commas in
// it, or as a list in Python.
std::vector<std::string> words_in(const Entry& entry);

}  // namespace trireme::import

#pragma once

// Environment variables as the Hub's and AWS's own clients read them.

#include <chrono>
#include <initializer_list>

namespace trireme {

// It is 1, on, yes or true, in any case.
bool is_on(const char* name);

// The first of the variables that is set; null if none is.
const char* first_set(std::initializer_list<const char*> names);

// A number of seconds, of which 600 at most count; 0 means `fallback` too. Anything else is an InputError.
std::chrono::milliseconds read_timeout(const char* name, std::chrono::milliseconds fallback);

}  // namespace trireme

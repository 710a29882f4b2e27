#pragma once

#include "diagnose/explain/findings.h"

namespace trireme::diagnose {

// Marks the errors and deaths that only wrap, repeat or result from another event of the stream.
void mark_follow_ons(Stream& stream);

}  // namespace trireme::diagnose

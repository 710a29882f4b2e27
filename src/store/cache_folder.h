#pragma once

#include "base/files.h"

namespace trireme {

// Where Trireme keeps what it can fetch or make again: $TRIREME_CACHE, $XDG_CACHE_HOME/trireme or ~/.cache/trireme.
// Absolute, and not yet created.
fs::path cache_folder();

}  // namespace trireme

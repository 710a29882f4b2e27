#pragma once

#include <functional>

#include "comm/message_collectives.h"

namespace trireme::test {

// Runs `body` as `ranks` threads, on the real collectives over an in-process transport. As the strictest MPI
// would, that transport buffers nothing: a send ends only when it has met its receive.
void run_as_ranks(int ranks, const std::function<void(Collectives& world)>& body,
                  int64_t message_bytes = kMessageBytes);

}  // namespace trireme::test

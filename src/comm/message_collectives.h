#pragma once

#include <memory>

#include "comm/collectives.h"
#include "comm/transport.h"

namespace trireme {

// No message is larger, which keeps counts far from the 2 GiB at which MPI libraries overflow.
inline constexpr int64_t kMessageBytes = int64_t{64} << 20;

// What a group of several ranks holds for receiving the terms of a sum.
inline constexpr int64_t kSumScratchBytes = int64_t{4} << 20;

// The group of all the transport's ranks, for devices whose memory is this process's. The transport must outlive it.
std::unique_ptr<Collectives> make_message_collectives(Transport& transport, int64_t message_bytes = kMessageBytes);

}  // namespace trireme

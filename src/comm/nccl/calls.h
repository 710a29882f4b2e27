#pragma once

// What is asked of NCCL, as plain data from pure functions.

#include <cstddef>
#include <cstdint>
#include <span>

#include "comm/transfer_queue.h"

namespace trireme::nccl {

enum class Element { kByte, kBF16, kF32, kF64 };

// The arguments of the NCCL function for `kind`.
struct Call {
  TransferKind kind;
  uintptr_t from = 0;  // sendbuff
  uintptr_t to = 0;    // recvbuff
  size_t count = 0;    // of one rank's slice, for reduce-scatter and all-gather
  Element element = Element::kByte;
  int peer = -1;  // or the root

  bool operator==(const Call&) const = default;
};

// The call by which rank `rank` of `ranks` makes the transfer, at the offsets that NCCL takes to mean "in place".
Call call_for(const Transfer& transfer, int rank, int ranks);

// Of the receives that are held back when a send comes, how many of the last go into one group with it. The others go
// first, one by one. A group takes one receive from each peer: NCCL would run a second only after the send had ended.
size_t receives_to_group(std::span<const Call> held);

}  // namespace trireme::nccl

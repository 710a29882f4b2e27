#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "comm/transport.h"

namespace trireme {

enum class TransferKind { kAllReduce, kReduceScatter, kAllGather, kBroadcast, kSend, kReceive };

std::string_view name_of(TransferKind kind);  // "all-reduce"

struct Transfer {
  TransferKind kind;
  Tensor data;
  int peer = -1;  // or the root
};

// Transfers that run one after another, each as rounds of messages of bounded size. Slices go straight from rank
// to rank, which moves no more bytes than a ring does. Sums are our own, taken in the order of the ranks, because
// MPI has no bf16 and promises no order.
class TransferQueue {
 public:
  // `members` are the transport's ranks. `channel`, below 32, keeps queues apart. `scratch` is for sums.
  TransferQueue(Transport& transport, std::span<const int> members, int me, int channel, int64_t message_bytes,
                std::span<std::byte> scratch);

  // Returns the transfer's number.
  int64_t push(const Transfer& transfer);
  bool finished(int64_t number) const { return number < finished_; }
  bool idle() const { return waiting_.empty(); }

  // Does what can be done without waiting, and returns whether that was anything.
  bool advance();

 private:
  enum class Phase { kStart, kScatter, kSpread };

  struct Bytes {
    std::byte* data;
    int64_t count;
  };

  int tag() const;
  bool sums() const;
  int64_t round_bytes() const;
  Bytes slice(int member) const;
  Bytes in_this_round(Bytes whole) const;
  void send(Bytes bytes, int member);
  void receive(Bytes bytes, int member);
  void scatter_terms();
  void add_terms();
  void spread();
  void next_round();

  Transport& transport_;
  std::span<const int> members_;
  int me_;
  int channel_;
  int64_t message_bytes_;
  std::span<std::byte> scratch_;
  std::vector<Transfer> waiting_;  // the first is running
  std::vector<Transport::Handle> messages_;
  std::vector<const std::byte*> terms_;
  int64_t finished_ = 0;
  int64_t offset_ = 0;  // of this round, in bytes
  Phase phase_ = Phase::kStart;
};

}  // namespace trireme

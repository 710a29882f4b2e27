#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "comm/collectives.h"
#include "comm/transfer_queue.h"

namespace trireme {

// What one rank asked of one of its groups.
struct GroupRecord {
  struct Call {
    TransferKind kind;
    DType dtype;
    int peer;  // or the root, as a rank of the group
    int64_t bytes;

    bool operator==(const Call&) const = default;
  };

  std::vector<int> members;  // as ranks of the world; empty for the world itself
  std::vector<Call> calls;
};

// A rank's groups: the world, then each split in order.
using RankRecord = std::vector<std::shared_ptr<GroupRecord>>;

// Stands in for rank `rank` of `size`. It moves nothing, and writes every call into `record`.
std::unique_ptr<Collectives> make_trace_collectives(int rank, int size, RankRecord& record);

// What the rank has sent in a group that came from make_trace_collectives, or was split from one.
double traced_bytes_sent(const Collectives& group);

// Checks that the ranks of each group made the same collective calls in the same order and size, and that every
// send meets a receive. Returns the first mismatch, with both calls. A rank other than 0 may have an empty record,
// and is then left out.
std::optional<std::string> find_mismatch(std::span<const RankRecord> ranks);

}  // namespace trireme

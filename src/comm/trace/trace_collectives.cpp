#include "comm/trace/trace_collectives.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace trireme {
namespace {

using enum TransferKind;
using Call = GroupRecord::Call;

class TraceCollectives final : public Collectives {
 public:
  TraceCollectives(int rank, int size, std::vector<int> members, RankRecord& record)
      : rank_(rank), size_(size), record_(record), own_(record.emplace_back(std::make_shared<GroupRecord>())) {
    own_->members = std::move(members);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  Request all_reduce(const Tensor& data) override { return note(kAllReduce, data, -1, 2 * others()); }
  Request reduce_scatter(const Tensor& data) override { return note(kReduceScatter, data, -1, others()); }
  Request all_gather(const Tensor& data) override { return note(kAllGather, data, -1, others()); }
  Request broadcast(const Tensor& data, int root) override {
    return note(kBroadcast, data, root, root == rank_ ? size_ - 1 : 0);
  }
  Request send(const Tensor& data, int to) override { return note(kSend, data, to, 1); }
  Request receive(const Tensor& data, int from) override { return note(kReceive, data, from, 0); }
  void wait(Request /*request*/) override {}

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    const auto me = static_cast<int>(std::ranges::find(members, rank_) - members.begin());
    return std::make_unique<TraceCollectives>(me, members.size(), std::vector(members.begin(), members.end()), record_);
  }

  std::vector<std::string> exchange(std::string_view text) override { return std::vector(size_, std::string(text)); }

  double bytes_sent() const { return bytes_sent_; }

 private:
  double others() const { return (size_ - 1.0) / size_; }

  Request note(TransferKind kind, const Tensor& data, int peer, double share_sent) {
    if (size_ == 1) return {};
    own_->calls.push_back({kind, data.dtype, peer, data.bytes()});
    bytes_sent_ += share_sent * static_cast<double>(data.bytes());
    return {};
  }

  int rank_;
  int size_;
  RankRecord& record_;
  std::shared_ptr<GroupRecord> own_;
  double bytes_sent_ = 0;
};

std::string describe(std::span<const Call> calls, size_t index) {
  if (index >= calls.size()) return "nothing";
  const Call& call = calls[index];
  return fmt::format("{} of {} bytes of {}", name_of(call.kind), call.bytes, name_of(call.dtype));
}

template <class Same>
std::optional<std::string> compare(int a, std::span<const Call> of_a, int b, std::span<const Call> of_b, Same same) {
  const auto differing = std::ranges::mismatch(of_a, of_b, same);
  if (differing.in1 == of_a.end() && differing.in2 == of_b.end()) return std::nullopt;
  const size_t index = differing.in1 - of_a.begin();
  return fmt::format("call {} is {} on rank {}, but {} on rank {}", index + 1, describe(of_a, index), a,
                     describe(of_b, index), b);
}

// One rank's calls on one group, by who must match them.
struct Sorted {
  std::vector<Call> collectives;
  std::map<int, std::vector<Call>> sends;  // by the peer's rank in the world
  std::map<int, std::vector<Call>> receives;

  explicit Sorted(const GroupRecord& group) {
    for (const Call& call : group.calls) {
      const auto peer = [&] { return group.members.empty() ? call.peer : group.members[call.peer]; };
      (call.kind == kSend ? sends[peer()] : (call.kind == kReceive ? receives[peer()] : collectives)).push_back(call);
    }
  }
};

std::optional<std::string> find_mismatch_in_split(std::span<const RankRecord> ranks, size_t split) {
  std::map<int, Sorted> sorted;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (!ranks[rank].empty()) sorted.emplace(rank, *ranks[rank][split]);
  }
  const auto is_traced = [&](int rank) { return !ranks[rank].empty(); };
  const auto same_size = [](const Call& a, const Call& b) { return a.bytes == b.bytes; };

  for (auto& [rank, own] : sorted) {
    const std::vector<int>& members = ranks[rank][split]->members;
    const int leader = members.empty() ? 0 : *std::ranges::find_if(members, is_traced);
    if (members != ranks[leader][split]->members)
      return fmt::format("ranks {} and {} disagree on a group", leader, rank);
    if (auto found = compare(leader, sorted.at(leader).collectives, rank, own.collectives, std::equal_to()))
      return found;
    for (const auto& [to, calls] : own.sends) {
      if (!is_traced(to)) continue;
      if (auto found = compare(rank, calls, to, sorted.at(to).receives[rank], same_size)) return found;
    }
    for (const auto& [from, calls] : own.receives) {
      if (!is_traced(from)) continue;
      if (auto found = compare(from, sorted.at(from).sends[rank], rank, calls, same_size)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Collectives> make_trace_collectives(int rank, int size, RankRecord& record) {
  return std::make_unique<TraceCollectives>(rank, size, std::vector<int>(), record);
}

double traced_bytes_sent(const Collectives& group) { return dynamic_cast<const TraceCollectives&>(group).bytes_sent(); }

std::optional<std::string> find_mismatch(std::span<const RankRecord> ranks) {
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (!ranks[rank].empty() && ranks[rank].size() != ranks[0].size())
      return fmt::format("ranks 0 and {} make different numbers of groups", rank);
  }
  for (size_t split = 0; split < ranks[0].size(); ++split) {
    if (auto found = find_mismatch_in_split(ranks, split)) return found;
  }
  return std::nullopt;
}

}  // namespace trireme

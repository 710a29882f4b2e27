#include "comm/transfer_queue.h"

#include <algorithm>
#include <array>

#include "base/pulse.h"
#include "base/threads.h"
#include "comm/sum.h"

namespace trireme {

using enum TransferKind;

std::string_view name_of(TransferKind kind) {
  constexpr std::array kNames = {"all-reduce", "reduce-scatter", "all-gather", "broadcast", "send", "receive"};
  return kNames[static_cast<size_t>(kind)];
}

TransferQueue::TransferQueue(Transport& transport, std::span<const int> members, int me, int channel,
                             int64_t message_bytes, std::span<std::byte> scratch)
    : transport_(transport),
      members_(members),
      me_(me),
      channel_(channel),
      message_bytes_(message_bytes),
      scratch_(scratch) {
  expect(channel < 32, "a rank has few groups");
  waiting_.reserve(256);
  messages_.reserve(scratch.empty() ? 1 : 2 * members.size());
  terms_.reserve(scratch.empty() ? 0 : members.size());
}

int64_t TransferQueue::push(const Transfer& transfer) {
  expect(transfer.data.dense(), "a transferred tensor is dense");
  waiting_.push_back(transfer);
  return finished_ + std::ssize(waiting_) - 1;
}

bool TransferQueue::advance() {
  bool moved = false;
  while (!idle()) {
    moved |= std::erase_if(messages_, [&](Transport::Handle message) { return transport_.done(message); }) > 0;
    if (!messages_.empty()) break;
    moved = true;
    if (phase_ == Phase::kStart && sums()) {
      scatter_terms();
      phase_ = Phase::kScatter;
    } else if (phase_ != Phase::kSpread) {
      if (sums()) add_terms();
      spread();
      phase_ = Phase::kSpread;
    } else {
      next_round();
    }
  }
  if (moved) pulse::beat();
  return moved;
}

// It holds a digest of the call, so the messages of calls that differ do not meet: both ranks wait, with their data
// unharmed, and the watchdog shows the calls. MPI promises tags of 15 bits.
int TransferQueue::tag() const {
  constexpr int kDigests = 1021;
  const Transfer& transfer = waiting_.front();
  const bool is_message = transfer.kind == kSend || transfer.kind == kReceive;
  const int64_t call = is_message ? 0
                                  : ((transfer.peer + 1) * 8 + static_cast<int>(transfer.kind)) * 8 +
                                        static_cast<int>(transfer.data.dtype) + 1;
  return channel_ * 1024 + static_cast<int>((transfer.data.bytes() % kDigests * 577 + call) % kDigests);
}

bool TransferQueue::sums() const {
  return waiting_.front().kind == kAllReduce || waiting_.front().kind == kReduceScatter;
}

int64_t TransferQueue::round_bytes() const {
  constexpr int64_t kLargestElement = 8;
  const int64_t room = sums() ? std::ssize(scratch_) / (std::ssize(members_) - 1) : message_bytes_;
  return std::max(kLargestElement, std::min(message_bytes_, room) / kLargestElement * kLargestElement);
}

// For transfers that are not cut into slices, every member's slice is everything.
TransferQueue::Bytes TransferQueue::slice(int member) const {
  const Transfer& transfer = waiting_.front();
  const Tensor& data = transfer.data;
  if (!sums() && transfer.kind != kAllGather) return {data.row(0), data.bytes()};
  const auto [first, last] = share_of(data.bytes(), size_of(data.dtype), member, std::ssize(members_));
  return {data.row(0) + first, last - first};
}

TransferQueue::Bytes TransferQueue::in_this_round(Bytes whole) const {
  return {whole.data + std::min(offset_, whole.count), std::clamp<int64_t>(whole.count - offset_, 0, round_bytes())};
}

void TransferQueue::send(Bytes bytes, int member) {
  if (bytes.count > 0)
    messages_.push_back(transport_.send(bytes.data, static_cast<int>(bytes.count), members_[member], tag()));
}

void TransferQueue::receive(Bytes bytes, int member) {
  if (bytes.count > 0)
    messages_.push_back(transport_.receive(bytes.data, static_cast<int>(bytes.count), members_[member], tag()));
}

void TransferQueue::scatter_terms() {
  const Bytes mine = in_this_round(slice(me_));
  terms_.clear();
  for (int member = 0; member < std::ssize(members_); ++member) {
    std::byte* term =
        member == me_ ? mine.data : scratch_.data() + (member < me_ ? member : member - 1) * round_bytes();
    terms_.push_back(term);
    if (member == me_) continue;
    receive({term, mine.count}, member);
    send(in_this_round(slice(member)), member);
  }
}

void TransferQueue::add_terms() {
  const Bytes mine = in_this_round(slice(me_));
  const DType dtype = waiting_.front().data.dtype;
  sum_terms(mine.data, terms_, dtype, mine.count / size_of(dtype));
}

void TransferQueue::spread() {
  const Transfer& transfer = waiting_.front();
  const Bytes mine = in_this_round(slice(me_));
  if (transfer.kind == kReduceScatter) return;
  if (transfer.kind == kSend) return send(mine, transfer.peer);
  if (transfer.kind == kReceive || (transfer.kind == kBroadcast && transfer.peer != me_))
    return receive(mine, transfer.peer);
  // Each rank starts with its neighbour, so that they do not all call on rank 0 at once.
  for (int step = 1; step < std::ssize(members_); ++step) {
    const int member = (me_ + step) % static_cast<int>(members_.size());
    if (transfer.kind != kBroadcast) receive(in_this_round(slice(member)), member);
    send(mine, member);
  }
}

void TransferQueue::next_round() {
  phase_ = Phase::kStart;
  offset_ += round_bytes();
  if (offset_ < slice(static_cast<int>(members_.size()) - 1).count) return;  // the last slice is never the shorter
  offset_ = 0;
  waiting_.erase(waiting_.begin());
  ++finished_;
}

}  // namespace trireme

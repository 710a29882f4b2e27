#include "comm/nccl/communicator.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace trireme::nccl {
namespace {

constexpr size_t kEnds = 512;
constexpr int kFollowed = 0;
constexpr int kLastLaunch = 1;

}  // namespace

EventRing::EventRing(Api& api, size_t count) : api_(api), events_(count) {
  for (Event& event : events_) event = api.make_event();
}

EventRing::~EventRing() {
  for (const Event event : events_) api_.destroy(event);
}

Communicator::Communicator(Api& api, const std::string& id, int rank, int ranks)
    : api_(api),
      rank_(rank),
      ranks_(ranks),
      ends_(api, kEnds),
      marks_(api, 2),
      comm_(api.join(id, rank, ranks)),
      stream_(api.make_stream()) {
  held_.reserve(64);
  held_numbers_.reserve(64);
}

Communicator::~Communicator() {
  if (!is_aborted_) api_.leave(comm_);
  api_.destroy(stream_);
  if (greetings_ != 0) api_.release(greetings_);
}

int64_t Communicator::start(const Transfer& transfer, Stream after) {
  const Call call = call_for(transfer, rank_, ranks_);
  const int64_t number = started_++;
  // The receives that go alone need not wait for the work that makes this message.
  if (call.kind == TransferKind::kSend) {
    for (size_t alone = held_.size() - receives_to_group(held_); alone > 0; --alone) launch_held(1);
  }
  api_.record(marks_[kFollowed], after);
  api_.wait(stream_, marks_[kFollowed]);

  if (call.kind != TransferKind::kSend && call.kind != TransferKind::kReceive) {
    launch({&call, 1}, {&number, 1});
    return number;
  }
  held_.push_back(call);
  held_numbers_.push_back(number);
  if (call.kind == TransferKind::kSend) launch_held(held_.size());
  return number;
}

Event Communicator::end_of(int64_t number) {
  while (std::ranges::binary_search(held_numbers_, number)) launch_held(1);
  return ends_[number];
}

void Communicator::connect_neighbours() {
  using enum TransferKind;
  constexpr uintptr_t kBytes = 16;
  if (greetings_ != 0 || ranks_ == 1) return;
  greetings_ = api_.allocate(3 * kBytes);
  const int next = (rank_ + 1) % ranks_;
  const int previous = (rank_ + ranks_ - 1) % ranks_;
  const std::array calls = {Call{kSend, greetings_, 0, kBytes, Element::kByte, next},
                            Call{kReceive, 0, greetings_ + kBytes, kBytes, Element::kByte, previous},
                            Call{kSend, greetings_, 0, kBytes, Element::kByte, previous},
                            Call{kReceive, 0, greetings_ + 2 * kBytes, kBytes, Element::kByte, next}};
  launch(std::span(calls).first(next == previous ? 2 : 4), {});
}

void Communicator::launch_held(size_t count) {
  launch(std::span(held_).first(count), std::span(held_numbers_).first(count));
  held_.erase(held_.begin(), held_.begin() + static_cast<ptrdiff_t>(count));
  held_numbers_.erase(held_numbers_.begin(), held_numbers_.begin() + static_cast<ptrdiff_t>(count));
}

void Communicator::launch(std::span<const Call> calls, std::span<const int64_t> numbers) {
  if (is_aborted_) throw RunError("NCCL", "a transfer was asked for after a failure", "read the earlier error");
  api_.launch(comm_, stream_, calls);
  for (const int64_t number : numbers) api_.record(ends_[number], stream_);
  api_.record(marks_[kLastLaunch], stream_);
}

bool Communicator::is_idle() const {
  try {
    return api_.is_reached(marks_[kLastLaunch]);
  } catch (const RunError&) {
    return false;
  }
}

void Communicator::check() const {
  if (!is_aborted_) api_.check(comm_);
}

void Communicator::abort() noexcept {
  if (!is_aborted_.exchange(true)) api_.abort(comm_);
}

}  // namespace trireme::nccl

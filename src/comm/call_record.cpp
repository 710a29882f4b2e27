#include "comm/call_record.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "base/wording.h"
#include "comm/progress.h"

namespace trireme {
namespace {

using enum TransferKind;

int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_message(const CallRecord::Call& call) { return call.kind == kSend || call.kind == kReceive; }

CallNote note_of(const CallRecord::Call& call) {
  const std::string bytes = count_of(call.bytes, "byte");
  if (is_message(call)) {
    const auto [from, to] = call.kind == kSend ? std::pair(call.self, call.peer) : std::pair(call.peer, call.self);
    return {fmt::format("{}:{}>{}", call.group, from, to), call.number,
            fmt::format("message of {} from rank {} to rank {}", bytes, from, to)};
  }
  std::string text =
      call.kind ? fmt::format("{} of {} of {}", name_of(*call.kind), bytes, name_of(call.dtype)) : call.name;
  if (call.kind == kBroadcast) text += fmt::format(" from rank {}", call.peer);
  return {fmt::format("{}:{}", call.group, call.first_member), call.number,
          fmt::format("{} among {} ranks", text, call.members)};
}

class RecordedCollectives final : public Collectives {
 public:
  RecordedCollectives(std::unique_ptr<Collectives> inner, CallRecord& record, std::vector<int> members, int group)
      : inner_(std::move(inner)),
        record_(record),
        members_(std::move(members)),
        group_(group),
        sent_(size()),
        received_(size()) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }

  Request all_reduce(const Tensor& data) override {
    begin(kAllReduce, data, -1, ++calls_);
    return end(inner_->all_reduce(data));
  }
  Request reduce_scatter(const Tensor& data) override {
    begin(kReduceScatter, data, -1, ++calls_);
    return end(inner_->reduce_scatter(data));
  }
  Request all_gather(const Tensor& data) override {
    begin(kAllGather, data, -1, ++calls_);
    return end(inner_->all_gather(data));
  }
  Request broadcast(const Tensor& data, int root) override {
    begin(kBroadcast, data, members_[root], ++calls_);
    return end(inner_->broadcast(data, root));
  }
  Request send(const Tensor& data, int to) override {
    begin(kSend, data, members_[to], ++sent_[to]);
    return end(inner_->send(data, to));
  }
  Request receive(const Tensor& data, int from) override {
    begin(kReceive, data, members_[from], ++received_[from]);
    return end(inner_->receive(data, from));
  }

  void connect_neighbours() override {
    begin("greeting of neighbours");
    inner_->connect_neighbours();
    end({});
  }

  void wait(Request request) override {
    if (request.queue == nullptr) return;
    record_.begin_wait(request);
    inner_->wait(request);
    record_.end_wait();
  }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    begin("split into groups");
    std::unique_ptr<Collectives> group = inner_->split(members);
    end({});
    ++splits_;
    if (group->size() == 1) return group;
    return std::make_unique<RecordedCollectives>(std::move(group), record_, std::vector(members.begin(), members.end()),
                                                 group_ + splits_);
  }

  std::vector<std::string> exchange(std::string_view text) override {
    begin("vote");
    record_.begin_wait(end({this, calls_}));
    std::vector<std::string> texts = inner_->exchange(text);
    record_.end_wait();
    return texts;
  }

 private:
  void begin(std::optional<TransferKind> kind, const Tensor& data, int peer, int64_t number, const char* name = "") {
    record_.begin_call(
        {kind, data.dtype, data.bytes(), peer, members_[rank()], group_, members_.front(), size(), number, name});
  }
  void begin(const char* name) { begin(std::nullopt, {}, -1, ++calls_, name); }
  Request end(Request request) {
    record_.end_call(request);
    return request;
  }

  std::unique_ptr<Collectives> inner_;
  CallRecord& record_;
  std::vector<int> members_;
  int group_;
  int splits_ = 0;
  int64_t calls_ = 0;
  std::vector<int64_t> sent_;
  std::vector<int64_t> received_;
};

}  // namespace

void CallRecord::begin_call(const CallRecord::Call& call) {
  const std::scoped_lock lock(mutex_);
  depth_ = std::min(depth_, open_calls_.size() - 1);  // one that throws is never ended
  open_calls_[depth_++] = added_;
  ring_[added_++ % ring_.size()] = call;
}

void CallRecord::end_call(Request request) {
  const std::scoped_lock lock(mutex_);
  if (depth_ > 0) ring_[open_calls_[--depth_] % ring_.size()].request = request;
}

void CallRecord::begin_wait(Request request) {
  const std::scoped_lock lock(mutex_);
  awaited_ = request;
  wait_began_ = nanoseconds_now();
}

void CallRecord::end_wait() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(awaited_, std::nullopt)) waited_ += nanoseconds_now() - wait_began_;
}

void CallRecord::note_device_wait(std::optional<Request> request, std::chrono::nanoseconds more) {
  const std::scoped_lock lock(mutex_);
  awaited_by_device_ = request;
  waited_ += more.count();
}

// The device's wait comes first: a host that is blocked too is blocked behind it.
std::optional<size_t> CallRecord::index_of_awaited() const {
  const std::optional<Request> request = awaited_by_device_ ? awaited_by_device_ : awaited_;
  if (!request) return depth_ > 0 ? std::optional(open_calls_[depth_ - 1]) : std::nullopt;
  for (size_t back = 1; back <= std::min(added_, ring_.size()); ++back) {
    const Request& each = ring_[(added_ - back) % ring_.size()].request;
    if (each.queue == request->queue && each.number == request->number) return added_ - back;
  }
  return std::nullopt;
}

std::vector<CallNote> CallRecord::recent() const {
  constexpr size_t kNotes = 64;
  const std::scoped_lock lock(mutex_);
  const size_t end = std::min(added_, index_of_awaited().value_or(added_) + kNotes / 2);
  const size_t first = std::max(end - std::min(end, kNotes), added_ - std::min(added_, ring_.size()));
  std::vector<CallNote> notes;
  for (size_t i = first; i < end; ++i) notes.push_back(note_of(ring_[i % ring_.size()]));
  return notes;
}

std::string CallRecord::waiting_in() const {
  const std::scoped_lock lock(mutex_);
  if (const auto index = index_of_awaited()) return note_of(ring_[*index % ring_.size()]).text;
  return awaited_ || awaited_by_device_ ? "collective from long before" : "";
}

double CallRecord::seconds_waited() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<double>(waited_ - Progress::time_held_up().count()) * 1e-9;
}

std::unique_ptr<Collectives> with_record(std::unique_ptr<Collectives> world, CallRecord& record, int number) {
  constexpr int kGroupsOfAWorld = 1000;
  std::vector<int> everyone(world->size());
  std::iota(everyone.begin(), everyone.end(), 0);
  return std::make_unique<RecordedCollectives>(std::move(world), record, std::move(everyone), number * kGroupsOfAWorld);
}

}  // namespace trireme

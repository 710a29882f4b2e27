#include "comm/call_record.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "base/wording.h"
#include "comm/progress.h"

namespace trireme {
namespace {

using enum TransferKind;
using Call = CallRecord::Call;

int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_message(const Call& call) { return call.kind == kSend || call.kind == kReceive; }

CallNote note_of(const Call& call) {
  const std::string bytes = count_of(call.bytes, "byte");
  if (is_message(call)) {
    const auto [from, to] = call.kind == kSend ? std::pair(call.self, call.peer) : std::pair(call.peer, call.self);
    return {fmt::format("{}:{}>{}", call.group, from, to), call.number,
            fmt::format("message of {} from rank {} to rank {}", bytes, from, to)};
  }
  std::string text =
      call.kind ? fmt::format("{} of {} of {}", name_of(*call.kind), bytes, name_of(call.dtype)) : "vote";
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
    return note(kAllReduce, data, -1, ++calls_, inner_->all_reduce(data));
  }
  Request reduce_scatter(const Tensor& data) override {
    return note(kReduceScatter, data, -1, ++calls_, inner_->reduce_scatter(data));
  }
  Request all_gather(const Tensor& data) override {
    return note(kAllGather, data, -1, ++calls_, inner_->all_gather(data));
  }
  Request broadcast(const Tensor& data, int root) override {
    return note(kBroadcast, data, members_[root], ++calls_, inner_->broadcast(data, root));
  }
  Request send(const Tensor& data, int to) override {
    return note(kSend, data, members_[to], ++sent_[to], inner_->send(data, to));
  }
  Request receive(const Tensor& data, int from) override {
    return note(kReceive, data, members_[from], ++received_[from], inner_->receive(data, from));
  }

  void wait(Request request) override {
    if (request.queue == nullptr) return;
    record_.begin_wait(request);
    inner_->wait(request);
    record_.end_wait();
  }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    std::unique_ptr<Collectives> group = inner_->split(members);
    ++splits_;
    if (group->size() == 1) return group;
    return std::make_unique<RecordedCollectives>(std::move(group), record_, std::vector(members.begin(), members.end()),
                                                 splits_);
  }

  std::vector<std::string> exchange(std::string_view text) override {
    ++calls_;
    record_.begin_wait(note(std::nullopt, {}, -1, calls_, {this, calls_}));
    std::vector<std::string> texts = inner_->exchange(text);
    record_.end_wait();
    return texts;
  }

 private:
  Request note(std::optional<TransferKind> kind, const Tensor& data, int peer, int64_t number, Request request) {
    record_.add(
        {kind, data.dtype, data.bytes(), peer, members_[rank()], group_, members_.front(), size(), number, request});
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

void CallRecord::add(const Call& call) {
  const std::scoped_lock lock(mutex_);
  ring_[added_++ % ring_.size()] = call;
}

void CallRecord::begin_wait(Request request) {
  const std::scoped_lock lock(mutex_);
  awaited_ = request;
  wait_began_ = nanoseconds_now();
}

void CallRecord::end_wait() {
  const std::scoped_lock lock(mutex_);
  awaited_.reset();
  waited_ += nanoseconds_now() - wait_began_;
}

std::vector<CallNote> CallRecord::recent() const {
  const std::scoped_lock lock(mutex_);
  std::vector<CallNote> notes;
  for (size_t i = added_ - std::min(added_, ring_.size()); i < added_; ++i)
    notes.push_back(note_of(ring_[i % ring_.size()]));
  return notes;
}

std::string CallRecord::waiting_in() const {
  const std::scoped_lock lock(mutex_);
  if (!awaited_) return "";
  const auto* call = std::ranges::find_if(ring_, [&](const Call& each) {
    return each.request.queue == awaited_->queue && each.request.number == awaited_->number;
  });
  return call == ring_.end() ? "collective from long before" : note_of(*call).text;
}

double CallRecord::seconds_waited() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<double>(waited_ - Progress::time_held_up().count()) * 1e-9;
}

std::unique_ptr<Collectives> with_record(std::unique_ptr<Collectives> world, CallRecord& record) {
  std::vector<int> everyone(world->size());
  std::iota(everyone.begin(), everyone.end(), 0);
  return std::make_unique<RecordedCollectives>(std::move(world), record, std::move(everyone), 0);
}

}  // namespace trireme

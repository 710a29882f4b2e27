#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "report/profile/timed_seams.h"

namespace trireme::report {
namespace {

// What all groups of a rank share.
struct Watch {
  struct Transfer {
    Request request;
    int kind;
    int waiting_kind;
    Timeline::Time start;
  };

  Device& device;
  const Device& timed;
  Timeline& timeline;
  bool is_gpu;
  std::map<std::pair<std::string_view, int>, int> kinds;  // by the call and the group's size
  std::vector<Transfer> in_flight;
};

class TimedCollectives final : public Collectives {
 public:
  TimedCollectives(Collectives& group, std::shared_ptr<Watch> watch) : group_(group), watch_(std::move(watch)) {}

  int rank() const override { return group_.rank(); }
  int size() const override { return group_.size(); }
  std::vector<std::string> exchange(std::string_view text) override { return group_.exchange(text); }
  void connect_neighbours() override { group_.connect_neighbours(); }

  Request all_reduce(const Tensor& data) override {
    return start("all-reduce", [&] { return group_.all_reduce(data); });
  }
  Request reduce_scatter(const Tensor& data) override {
    return start("reduce-scatter", [&] { return group_.reduce_scatter(data); });
  }
  Request all_gather(const Tensor& data) override {
    return start("all-gather", [&] { return group_.all_gather(data); });
  }
  Request broadcast(const Tensor& data, int root) override {
    return start("broadcast", [&] { return group_.broadcast(data, root); });
  }
  Request send(const Tensor& data, int to) override {
    return start("send", [&] { return group_.send(data, to); });
  }
  Request receive(const Tensor& data, int from) override {
    return start("receive", [&] { return group_.receive(data, from); });
  }

  void wait(Request request) override {
    const OnStream same(watch_->device, watch_->timed.stream());
    const Timeline::Time began = watch_->timeline.now();
    group_.wait(request);
    const auto found = std::ranges::find_if(watch_->in_flight, [&](const Watch::Transfer& each) {
      return each.request.queue == request.queue && each.request.number == request.number;
    });
    if (found == watch_->in_flight.end()) return;
    // On a GPU, a copy stream that waits holds up no matmul.
    if (!watch_->is_gpu || watch_->timed.stream() == Stream::kCompute) watch_->timeline.add(found->waiting_kind, began);
    watch_->timeline.add(found->kind, found->start);
    watch_->in_flight.erase(found);
  }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    std::unique_ptr<Collectives> group = group_.split(members);
    auto timed = std::make_unique<TimedCollectives>(*group, watch_);
    timed->owned_ = std::move(group);
    return timed;
  }

 private:
  template <class Call>
  Request start(std::string_view name, const Call& call) {
    const OnStream same(watch_->device, watch_->timed.stream());
    const Timeline::Time began = watch_->timeline.now();
    const Request request = call();
    if (request.queue == nullptr) return request;
    auto [kind, is_new] = watch_->kinds.try_emplace({name, size()});
    if (is_new) {
      const std::string title = fmt::format("{} among {}", name, size());
      kind->second = watch_->timeline.declare(title, Timeline::Track::kCommunication);
      watch_->timeline.declare("waiting for " + title, Timeline::Track::kCompute);
    }
    watch_->in_flight.push_back({request, kind->second, kind->second + 1, began});
    return request;
  }

  Collectives& group_;
  std::unique_ptr<Collectives> owned_;
  std::shared_ptr<Watch> watch_;
};

}  // namespace

std::unique_ptr<Collectives> make_timed_collectives(Collectives& world, Device& device, const Device& timed,
                                                    Timeline& timeline) {
  return std::make_unique<TimedCollectives>(
      world, std::make_shared<Watch>(Watch{device, timed, timeline, device.info().is_gpu()}));
}

}  // namespace trireme::report

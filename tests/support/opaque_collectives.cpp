#include <cstring>
#include <utility>

#include "support/opaque_device.h"

namespace trireme::test {

// A transfer takes its tensor when its own stream gets there, and gives it back when the waiting stream does: the
// earliest and the latest that a real one may. The bytes travel through the inner collectives, on the host.
class OpaqueCollectives final : public Collectives {
 public:
  OpaqueCollectives(Collectives& inner, OpaqueDevice& device, std::unique_ptr<Collectives> owned = nullptr)
      : owned_(std::move(owned)), inner_(inner), device_(device) {}

  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }

  Request all_reduce(const Tensor& data) override {
    return start(kAll, data, data, [this](const Tensor& t) { return inner_.all_reduce(t); });
  }
  Request reduce_scatter(const Tensor& data) override {
    return start(kAll, data, slice_of(data), [this](const Tensor& t) { return inner_.reduce_scatter(t); });
  }
  Request all_gather(const Tensor& data) override {
    return start(kAll, data, data, [this](const Tensor& t) { return inner_.all_gather(t); });
  }
  Request broadcast(const Tensor& data, int root) override {
    return start(kAll, data, data, [this, root](const Tensor& t) { return inner_.broadcast(t, root); });
  }
  Request send(const Tensor& data, int to) override {
    return start({rank(), to}, data, data, [this, to](const Tensor& t) { return inner_.send(t, to); });
  }
  Request receive(const Tensor& data, int from) override {
    return start({from, rank()}, data, data, [this, from](const Tensor& t) { return inner_.receive(t, from); });
  }

  // This blocks the rank's thread when it runs, so first all transfers start for which a peer may be waiting.
  void wait(Request request) override {
    if (request.queue == nullptr) return;
    const auto finish = [this, number = request.number] {
      const Staged& staged = staged_.at(number);
      inner_.wait(staged.request);
      std::memcpy(staged.result.row(0), staged.bytes.data() + (staged.result.address - staged.data.address),
                  staged.result.bytes());
      staged_.erase(number);
    };
    device_.queues_.give(device_.queue(), finish, device_.ends_of_transfer_queues());
  }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    std::unique_ptr<Collectives> group = inner_.split(members);
    Collectives& inner = *group;
    return std::make_unique<OpaqueCollectives>(inner, device_, std::move(group));
  }
  std::vector<std::string> exchange(std::string_view text) override {
    device_.run_until(device_.ends_of_transfer_queues());
    return inner_.exchange(text);
  }

 private:
  using Route = std::pair<int, int>;  // from and to
  static constexpr Route kAll{-1, -1};

  struct Staged {
    Tensor data;
    Tensor result;
    std::vector<std::byte> bytes;
    Request request;
  };

  Request start(const Route& route, const Tensor& data, const Tensor& result,
                const std::function<Request(const Tensor&)>& call) {
    if (size() == 1) return {};
    expect(data.place == Place::kDevice, "a collective is given device memory");
    LazyQueues& queues = device_.queues_;
    if (!queue_of_.contains(route)) queue_of_[route] = queues.add_queue();
    const auto take = [this, data, result, call, number = ++started_] {
      Staged& staged = staged_[number] = {data, result, {data.row(0), data.row(0) + data.bytes()}};
      std::memset(data.row(0), 0xff, data.bytes());
      staged.request = call(host_tensor(staged.bytes.data(), data.dtype, data.rows, data.cols));
    };
    queues.give(queue_of_[route], take, {queues.end_of(device_.queue())});
    return {this, started_};
  }

  std::map<int64_t, Staged> staged_;
  std::unique_ptr<Collectives> owned_;
  Collectives& inner_;
  OpaqueDevice& device_;
  std::map<Route, int> queue_of_;
  int64_t started_ = 0;
};

std::unique_ptr<Collectives> make_opaque_collectives(Collectives& inner, OpaqueDevice& device) {
  return std::make_unique<OpaqueCollectives>(inner, device);
}

}  // namespace trireme::test

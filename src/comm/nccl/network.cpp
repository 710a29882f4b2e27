#include "comm/nccl/network.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "base/pulse.h"
#include "comm/single.h"

namespace trireme::nccl {

using enum TransferKind;

class Network::Group final : public Collectives {
 public:
  // `own_hosts` is null for the world, or else `hosts`.
  Group(Network& network, std::vector<int> members, Collectives& hosts, std::unique_ptr<Collectives> own_hosts)
      : network_(network),
        hosts_(hosts),
        own_hosts_(std::move(own_hosts)),
        communicator_(network.communicator_of(std::move(members), hosts)) {}

  // A rank that fails alone would otherwise hang as it frees its memory, which waits for all kernels.
  ~Group() override {
    if (std::uncaught_exceptions() > 0) network_.abort_if_busy();
  }

  int rank() const override { return hosts_.rank(); }
  int size() const override { return hosts_.size(); }

  Request all_reduce(const Tensor& data) override { return start({kAllReduce, data}); }
  Request reduce_scatter(const Tensor& data) override { return start({kReduceScatter, data}); }
  Request all_gather(const Tensor& data) override { return start({kAllGather, data}); }
  Request broadcast(const Tensor& data, int root) override { return start({kBroadcast, data, root}); }
  Request send(const Tensor& data, int to) override { return start({kSend, data, to}); }
  Request receive(const Tensor& data, int from) override { return start({kReceive, data, from}); }
  void connect_neighbours() override { communicator_.connect_neighbours(); }

  void wait(Request request) override {
    if (request.queue == nullptr) return;
    const Event end = static_cast<Communicator*>(request.queue)->end_of(request.number);
    network_.waits_.wait(network_.setup_.current_stream(), end, request);
  }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    expect(!own_hosts_, "only the group of all ranks is split");
    std::unique_ptr<Collectives> own_hosts = hosts_.split(members);
    if (members.size() == 1) return std::make_unique<SingleRank>();
    Collectives& hosts = *own_hosts;
    return std::make_unique<Group>(network_, std::vector(members.begin(), members.end()), hosts, std::move(own_hosts));
  }

  std::vector<std::string> exchange(std::string_view text) override { return hosts_.exchange(text); }

 private:
  Request start(const Transfer& transfer) {
    if (transfer.data.size() == 0) return {};
    return {&communicator_, communicator_.start(transfer, network_.setup_.current_stream())};
  }

  Network& network_;
  Collectives& hosts_;
  std::unique_ptr<Collectives> own_hosts_;
  Communicator& communicator_;
};

Network::Network(Api& api, CallRecord& record, Setup setup)
    : api_(api), record_(record), setup_(std::move(setup)), waits_(api, setup_.current_stream()) {
  thread_ = std::thread([this] { watch(); });
}

// ncclCommDestroy may wait for the peers' calls of it, so all ranks go in one order, and one that may have failed
// alone aborts instead.
Network::~Network() {
  stopping_ = true;
  thread_.join();
  if (std::uncaught_exceptions() > 0) abort();
  for (Member& member : members_) member.communicator.reset();
}

std::unique_ptr<Collectives> Network::connect(Collectives& hosts) {
  std::vector<int> everyone(hosts.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  return std::make_unique<Group>(*this, std::move(everyone), hosts, nullptr);
}

Communicator& Network::communicator_of(std::vector<int> ranks, Collectives& hosts) {
  if (const auto known = std::ranges::find(members_, ranks, &Member::ranks); known != members_.end())
    return *known->communicator;
  const std::string id = hosts.exchange(hosts.rank() == 0 ? api_.make_id() : "").front();
  auto communicator = std::make_unique<Communicator>(api_, id, hosts.rank(), hosts.size());
  const std::scoped_lock lock(mutex_);
  members_.push_back({std::move(ranks), std::move(communicator)});
  return *members_.back().communicator;
}

// All at once, since each frees memory, which waits for the kernels of the others.
void Network::abort() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::jthread> threads;
  threads.reserve(members_.size());
  for (const Member& member : members_) threads.emplace_back([&member] { member.communicator->abort(); });
}

void Network::abort_if_busy() {
  if (!std::ranges::all_of(members_, [](const Member& member) { return member.communicator->is_idle(); })) abort();
}

// Time spent waiting is sampled, which costs the GPU less than events with timestamps would.
void Network::watch() {
  using namespace std::chrono_literals;
  constexpr int kLooksPerCheck = 20;
  try {
    api_.use_gpu(setup_.gpu);
    auto last_look = std::chrono::steady_clock::now();
    for (int64_t looks = 0; !stopping_; ++looks) {
      std::this_thread::sleep_for(5ms);
      const WaitLog::Sight sight = waits_.look();
      const auto now = std::chrono::steady_clock::now();
      // After a long gap, this process was itself held up.
      const auto gap = std::min<std::chrono::nanoseconds>(now - std::exchange(last_look, now), 10ms);
      record_.note_device_wait(sight.awaited, sight.holds_up_compute ? gap : 0ns);
      if (sight.has_moved) pulse::beat();

      if (looks % kLooksPerCheck != 0) continue;
      const std::scoped_lock lock(mutex_);
      for (const Member& member : members_) member.communicator->check();
    }
    record_.note_device_wait(std::nullopt, 0ns);
  } catch (const std::exception& failure) {
    setup_.on_failure(failure);
  }
}

}  // namespace trireme::nccl

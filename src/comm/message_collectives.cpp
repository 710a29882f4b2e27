#include "comm/message_collectives.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "comm/progress.h"
#include "comm/single.h"

namespace trireme {
namespace {

// What all groups of a rank share.
struct Network {
  Transport& transport;
  int64_t message_bytes;
  Progress progress;
};

class MessageCollectives final : public Collectives {
 public:
  MessageCollectives(std::shared_ptr<Network> network, std::vector<int> members, int me, int number)
      : network_(std::move(network)),
        members_(std::move(members)),
        me_(me),
        number_(number),
        scratch_(new std::byte[kSumScratchBytes]),
        collectives_(network_->transport, members_, me, 2 * number, network_->message_bytes,
                     {scratch_.get(), kSumScratchBytes}) {}

  ~MessageCollectives() override {
    network_->progress.forget(collectives_);
    for (const auto& [direction, queue] : messages_) network_->progress.forget(queue);
  }

  int rank() const override { return me_; }
  int size() const override { return static_cast<int>(members_.size()); }

  Request all_reduce(const Tensor& data) override { return collective({TransferKind::kAllReduce, data}); }
  Request reduce_scatter(const Tensor& data) override { return collective({TransferKind::kReduceScatter, data}); }
  Request all_gather(const Tensor& data) override { return collective({TransferKind::kAllGather, data}); }
  Request broadcast(const Tensor& data, int root) override {
    return collective({TransferKind::kBroadcast, data, root});
  }
  Request send(const Tensor& data, int to) override { return message({TransferKind::kSend, data, to}); }
  Request receive(const Tensor& data, int from) override { return message({TransferKind::kReceive, data, from}); }
  void wait(Request request) override { network_->progress.wait(request); }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    // All ranks count their splits alike, and the groups of one split have no rank in common.
    expect(number_ == 0, "only the group of all ranks is split");
    const int number = ++splits_;
    if (members.size() == 1) return std::make_unique<SingleRank>();
    const auto me = static_cast<int>(std::ranges::find(members, me_) - members.begin());
    return std::make_unique<MessageCollectives>(network_, std::vector(members.begin(), members.end()), me, number);
  }

  std::vector<std::string> exchange(std::string_view text) override {
    std::vector<int32_t> lengths(size());
    lengths[me_] = static_cast<int32_t>(text.size());
    wait(all_gather(host_tensor(lengths.data(), DType::kI32, 1, size())));

    const int64_t room = round_up(std::ranges::max(lengths), sizeof(int32_t));
    std::string all(room * size(), '\0');
    std::ranges::copy(text, all.begin() + me_ * room);
    wait(all_gather(host_tensor(all.data(), DType::kI32, 1, std::ssize(all) / size_of(DType::kI32))));

    std::vector<std::string> texts(size());
    for (int rank = 0; rank < size(); ++rank) texts[rank] = all.substr(rank * room, lengths[rank]);
    return texts;
  }

 private:
  Request collective(const Transfer& transfer) { return network_->progress.start(collectives_, transfer); }

  // A queue per peer and direction, so that a send never holds up a receive.
  Request message(const Transfer& transfer) {
    auto& queue = messages_
                      .try_emplace({transfer.kind, transfer.peer}, network_->transport, members_, me_, 2 * number_ + 1,
                                   network_->message_bytes, std::span<std::byte>())
                      .first->second;
    return network_->progress.start(queue, transfer);
  }

  std::shared_ptr<Network> network_;
  std::vector<int> members_;
  int me_;
  int number_;
  int splits_ = 0;
  std::unique_ptr<std::byte[]> scratch_;
  TransferQueue collectives_;
  std::map<std::pair<TransferKind, int>, TransferQueue> messages_;
};

}  // namespace

std::unique_ptr<Collectives> make_message_collectives(Transport& transport, int64_t message_bytes) {
  if (transport.size() == 1) return std::make_unique<SingleRank>();
  std::vector<int> everyone(transport.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::shared_ptr<Network> network(new Network{transport, message_bytes, {}});
  return std::make_unique<MessageCollectives>(network, std::move(everyone), transport.rank(), 0);
}

}  // namespace trireme

#pragma once

#include "comm/collectives.h"

namespace trireme {

// A group of one rank, in which every collective is already done.
class SingleRank final : public Collectives {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  Request all_reduce(const Tensor& /*data*/) override { return {}; }
  Request reduce_scatter(const Tensor& /*data*/) override { return {}; }
  Request all_gather(const Tensor& /*data*/) override { return {}; }
  Request broadcast(const Tensor& /*data*/, int /*root*/) override { return {}; }
  Request send(const Tensor& /*data*/, int /*to*/) override { return no_peer(); }
  Request receive(const Tensor& /*data*/, int /*from*/) override { return no_peer(); }
  void wait(Request /*request*/) override {}

  std::unique_ptr<Collectives> split(std::span<const int> /*members*/) override {
    return std::make_unique<SingleRank>();
  }
  std::vector<std::string> exchange(std::string_view text) override { return {std::string(text)}; }

 private:
  static Request no_peer() {
    expect(false, "a message has a peer");
    return {};
  }
};

}  // namespace trireme

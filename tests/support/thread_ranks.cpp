#include "support/thread_ranks.h"

#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>

#include "base/threads.h"

namespace trireme::test {
namespace {

struct Message {
  Transport::Handle handle;
  void* data;
  int bytes;
};

struct Wires {
  struct Wire {
    std::deque<Message> sends;
    std::deque<Message> receives;
  };

  int ranks;
  int64_t message_bytes;
  std::mutex mutex;
  std::map<std::tuple<int, int, int>, Wire> by_route;
  std::set<Transport::Handle> delivered;
  Transport::Handle last_handle = 0;
  std::exception_ptr failure;
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Wires& wires, int rank) : wires_(wires), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return wires_.ranks; }

  Handle send(const void* data, int bytes, int to, int tag) override {
    return post(&Wires::Wire::sends, {rank_, to, tag}, const_cast<void*>(data), bytes);
  }
  Handle receive(void* data, int bytes, int from, int tag) override {
    return post(&Wires::Wire::receives, {from, rank_, tag}, data, bytes);
  }
  bool done(Handle handle) override {
    const std::scoped_lock lock(wires_.mutex);
    expect(!wires_.failure, "no other rank has failed");
    return wires_.delivered.erase(handle) > 0;
  }

 private:
  Handle post(std::deque<Message> Wires::Wire::*side, const std::tuple<int, int, int>& route, void* data, int bytes) {
    const std::scoped_lock lock(wires_.mutex);
    expect(!wires_.failure && bytes <= std::max<int64_t>(wires_.message_bytes, 8), "a message keeps to the limit");
    Wires::Wire& wire = wires_.by_route[route];
    (wire.*side).push_back({++wires_.last_handle, data, bytes});
    if (!wire.sends.empty() && !wire.receives.empty()) {
      expect(wire.sends.front().bytes == wire.receives.front().bytes, "a send and its receive have one size");
      std::memcpy(wire.receives.front().data, wire.sends.front().data, bytes);
      wires_.delivered.insert({wire.sends.front().handle, wire.receives.front().handle});
      wire.sends.pop_front();
      wire.receives.pop_front();
    }
    return wires_.last_handle;
  }

  Wires& wires_;
  int rank_;
};

}  // namespace

void run_as_ranks(int ranks, const std::function<void(Collectives&)>& body, int64_t message_bytes) {
  Wires wires{ranks, message_bytes};
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      set_thread_count(1);
      ThreadTransport transport(wires, rank);
      try {
        body(*make_message_collectives(transport, message_bytes));
      } catch (...) {
        const std::scoped_lock lock(wires.mutex);
        if (!wires.failure) wires.failure = std::current_exception();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  if (wires.failure) std::rethrow_exception(wires.failure);
}

}  // namespace trireme::test

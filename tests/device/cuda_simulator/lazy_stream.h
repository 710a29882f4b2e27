#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace trireme::test::simulator {

// A queue with a thread of its own, which runs only as far as someone has demanded. Positions count from 1.
class LazyStream {
 public:
  int64_t push(std::function<void()> step) {
    const std::lock_guard lock(mutex_);
    steps_.push_back(std::move(step));
    return ++pushed_;
  }

  int64_t end() {
    const std::lock_guard lock(mutex_);
    return pushed_;
  }

  bool has_reached(int64_t position) {
    const std::lock_guard lock(mutex_);
    return done_ >= position;
  }

  void demand(int64_t position) {
    const std::lock_guard lock(mutex_);
    if (position > demanded_) demanded_ = position;
    changed_.notify_all();
  }

  void await(int64_t position) {
    demand(position);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return done_ >= position; });
  }

  // Runs what is left. The object stays, for the events that were recorded in it.
  void close() {
    push([this] { open_ = false; });
    await(end());
    thread_.join();
  }

  float clock = 0;  // in milliseconds; only its steps touch it

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (open_) {
      changed_.wait(lock, [&] { return done_ < demanded_; });
      const std::function<void()> step = std::move(steps_.front());
      steps_.pop_front();
      lock.unlock();
      step();
      lock.lock();
      ++done_;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> steps_;
  int64_t pushed_ = 0;
  int64_t demanded_ = 0;
  int64_t done_ = 0;
  bool open_ = true;
  std::thread thread_{[this] { serve(); }};
};

}  // namespace trireme::test::simulator

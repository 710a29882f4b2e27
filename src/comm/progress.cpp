#include "comm/progress.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace trireme {
namespace {

using namespace std::chrono_literals;

thread_local std::chrono::nanoseconds held_up{};

}  // namespace

Progress::Progress() {
  busy_.reserve(64);
  thread_ = std::thread([this] { run_in_background(); });
}

Progress::~Progress() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

bool Progress::advance_all() {
  bool moved = false;
  for (TransferQueue* queue : busy_) moved |= queue->advance();
  std::erase_if(busy_, [](const TransferQueue* queue) { return queue->idle(); });
  return moved;
}

Request Progress::start(TransferQueue& queue, const Transfer& transfer) {
  const std::scoped_lock lock(mutex_);
  if (queue.idle()) busy_.push_back(&queue);
  const Request request{&queue, queue.push(transfer)};
  wake_.notify_one();
  return request;
}

void Progress::wait(Request request) {
  // Spinning answers a peer fastest. But a long wait, or one for a rank that needs this core, should not burn it.
  constexpr auto kSpin = 2ms;
  const auto* queue = static_cast<const TransferQueue*>(request.queue);
  if (queue == nullptr) return;
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  auto last_look = std::chrono::steady_clock::now();
  for (auto last_move = last_look; !queue->finished(request.number);) {
    if (advance_all()) {
      last_move = std::chrono::steady_clock::now();
    } else if (last_look - last_move < kSpin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(100us);
    }
    const auto now = std::chrono::steady_clock::now();
    if (const auto gap = now - std::exchange(last_look, now); gap > 10ms) held_up += gap;
  }
}

std::chrono::nanoseconds Progress::time_held_up() { return held_up; }

void Progress::forget(const TransferQueue& queue) {
  const std::scoped_lock lock(mutex_);
  std::erase(busy_, &queue);
}

void Progress::run_in_background() {
  constexpr std::chrono::microseconds kShortest = 100us;
  constexpr std::chrono::microseconds kLongest = 2ms;
  std::unique_lock lock(mutex_);
  try {
    for (auto pause = kShortest; !stopping_;) {
      pause = advance_all() ? kShortest : std::min(2 * pause, kLongest);
      if (busy_.empty()) {
        wake_.wait(lock);
      } else {
        wake_.wait_for(lock, pause);
      }
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
}

}  // namespace trireme

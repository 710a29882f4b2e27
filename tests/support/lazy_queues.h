#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

namespace trireme::test {

// Queues of work, of which nothing runs until it is asked for or needed.
class LazyQueues {
 public:
  // The first `count` pieces of work in a queue.
  struct Mark {
    int queue = 0;
    int64_t count = 0;
  };

  int add_queue();
  int size() const { return static_cast<int>(queues_.size()); }

  // `work` comes after the queue's earlier work and after `needs`, and is in no order with anything else.
  void give(int queue, std::function<void()> work, std::vector<Mark> needs = {});
  Mark end_of(int queue) const { return {queue, queues_[queue].done + std::ssize(queues_[queue].waiting)}; }
  bool reached(const Mark& mark) const { return queues_[mark.queue].done >= mark.count; }

  // Runs up to the mark, and of other queues only what that needs.
  void reach(const Mark& mark);
  // Counts all work as done, without running it.
  void abandon();

 private:
  struct Work {
    std::function<void()> run;
    std::vector<Mark> needs;
  };

  struct Queue {
    std::deque<Work> waiting;
    int64_t done = 0;
  };

  std::deque<Queue> queues_;
};

}  // namespace trireme::test

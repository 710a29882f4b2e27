#include "support/lazy_queues.h"

#include <algorithm>
#include <utility>

namespace trireme::test {

int LazyQueues::add_queue() {
  queues_.emplace_back();
  return size() - 1;
}

void LazyQueues::give(int queue, std::function<void()> work, std::vector<Mark> needs) {
  queues_[queue].waiting.push_back({std::move(work), std::move(needs)});
}

// Work needs only what was given before it, so there is no cycle.
void LazyQueues::reach(const Mark& mark) {
  for (std::vector<Mark> wanted = {mark}; !wanted.empty();) {
    if (reached(wanted.back())) {
      wanted.pop_back();
      continue;
    }
    Queue& queue = queues_[wanted.back().queue];
    const std::vector<Mark>& needs = queue.waiting.front().needs;
    const auto missing = std::ranges::find_if(needs, [&](const Mark& need) { return !reached(need); });
    if (missing != needs.end()) {
      wanted.push_back(*missing);
      continue;
    }
    const Work work = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    ++queue.done;
    if (work.run) work.run();
  }
}

void LazyQueues::abandon() {
  for (Queue& queue : queues_) queue.done += std::ssize(std::exchange(queue.waiting, {}));
}

}  // namespace trireme::test

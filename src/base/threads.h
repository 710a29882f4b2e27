#pragma once

#include <cstdint>
#include <utility>

namespace trireme {

// A borrowed callable. Unlike std::function it never allocates, so it may be used inside a step.
template <class... Args>
class Callback {
 public:
  template <class Function>
  Callback(const Function& function)  // NOLINT(google-explicit-constructor)
      : function_(&function),
        call_([](const void* erased, Args... args) { (*static_cast<const Function*>(erased))(args...); }) {}

  void operator()(Args... args) const { call_(function_, args...); }

 private:
  const void* function_;
  void (*call_)(const void*, Args...);
};

// The size of the OpenMP team, which oneDNN shares.
void set_thread_count(int count);
int thread_count();

// Runs `body(thread, threads)` once on each thread of the team; parallel work started inside stays on its thread.
// If any throw, the exception of the lowest thread is rethrown.
void on_each_thread(Callback<int, int> body);

// The part of [0, count) that falls to `part` of `parts`, as {first, last}, cut at multiples of `grain`.
std::pair<int64_t, int64_t> share_of(int64_t count, int64_t grain, int64_t part, int64_t parts);

// Runs `body(first, last)` on each thread's share of [0, count).
void parallel_for(int64_t count, int64_t grain, Callback<int64_t, int64_t> body);

}  // namespace trireme

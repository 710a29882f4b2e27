#include "base/threads.h"

#include <omp.h>

#include <algorithm>
#include <exception>
#include <limits>

#include "base/tensor.h"

namespace trireme {

void set_thread_count(int count) { omp_set_num_threads(count); }
int thread_count() { return omp_get_max_threads(); }

void on_each_thread(Callback<int, int> body) {
  std::exception_ptr failure;
  int failed_thread = std::numeric_limits<int>::max();
#pragma omp parallel
  {
    const int thread = omp_get_thread_num();
    omp_set_num_threads(1);  // holds for this thread, until the region ends
    try {
      body(thread, omp_get_num_threads());
    } catch (...) {
#pragma omp critical
      if (thread < failed_thread) {
        failed_thread = thread;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

std::pair<int64_t, int64_t> share_of(int64_t count, int64_t grain, int64_t part, int64_t parts) {
  const int64_t grains = divide_up(count, grain);
  return {std::min(count, grains * part / parts * grain), std::min(count, grains * (part + 1) / parts * grain)};
}

void parallel_for(int64_t count, int64_t grain, Callback<int64_t, int64_t> body) {
  if (count <= grain) return body(0, count);
  on_each_thread([&](int thread, int threads) {
    const auto [first, last] = share_of(count, grain, thread, threads);
    if (first < last) body(first, last);
  });
}

}  // namespace trireme

#include "supervise/stragglers.h"

#include <algorithm>

namespace trireme {
namespace {

constexpr double kWindowSeconds = 1;
constexpr int kWindowsToName = 5;
constexpr int kWindowsToNameAgain = 1000;

double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

// A rank may have been given more tokens, or so few that its fixed costs dominate; so it is slow only if it is by
// both measures. 0 if it holds nobody up.
double Stragglers::slowness(int rank) const {
  const int size = ranks_per_stage_ > 1 ? ranks_per_stage_ : static_cast<int>(window_.size());
  const auto per_token = [](const Work& work) {
    return work.busy_seconds / static_cast<double>(std::max<int64_t>(work.tokens, 1));
  };
  std::vector<double> busy;
  std::vector<double> busy_per_token;
  for (int peer = rank / size * size; peer < (rank / size + 1) * size; ++peer) {
    if (peer == rank) continue;
    busy.push_back(window_[peer].busy_seconds);
    busy_per_token.push_back(per_token(window_[peer]));
  }
  const Work& own = window_[rank];
  if (busy.empty() || own.busy_seconds - lower_median(busy) < 0.15 * own.seconds) return 0;
  return std::min(own.busy_seconds / lower_median(busy), per_token(own) / lower_median(busy_per_token));
}

std::vector<Stragglers::Slow> Stragglers::add(std::span<const Work> work) {
  for (size_t rank = 0; rank < work.size(); ++rank) {
    window_[rank].seconds += work[rank].seconds;
    window_[rank].busy_seconds += work[rank].busy_seconds;
    window_[rank].tokens += work[rank].tokens;
  }
  if (window_.front().seconds < kWindowSeconds) return {};

  const double threshold = ranks_per_stage_ > 1 ? 1.4 : 2;  // stages differ by themselves
  std::vector<Slow> named;
  for (int rank = 0; rank < std::ssize(window_); ++rank) {
    const double ratio = slowness(rank);
    slow_windows_[rank] = ratio >= threshold ? slow_windows_[rank] + 1 : 0;
    if (slow_windows_[rank] % kWindowsToNameAgain == kWindowsToName) named.push_back({rank, ratio});
  }
  std::ranges::fill(window_, Work{});
  return named;
}

}  // namespace trireme

#include "comm/nccl/wait_log.h"

#include <algorithm>

namespace trireme::nccl {
namespace {

// More than the driver lets a host queue up. Any beyond it go unwatched.
constexpr int64_t kMostWaits = 1024;

}  // namespace

WaitLog::WaitLog(Api& api, Stream compute)
    : api_(api), compute_(compute), waits_(kMostWaits), before_(api, kMostWaits), after_(api, kMostWaits) {
  seen_.reserve(8);
}

void WaitLog::wait(Stream stream, Event end, Request request) {
  const int64_t turn = added_;
  if (turn - retired_ == kMostWaits) return api_.wait(stream, end);
  api_.record(before_[turn], stream);
  api_.wait(stream, end);
  api_.record(after_[turn], stream);
  waits_[turn % kMostWaits] = {stream, request, false};
  added_ = turn + 1;
}

WaitLog::Sight WaitLog::look() {
  Sight sight;
  seen_.clear();
  const int64_t added = added_;
  for (int64_t turn = retired_; turn < added; ++turn) {
    Wait& each = waits_[turn % kMostWaits];
    if (!each.has_ended && std::ranges::count(seen_, each.stream) == 0) {
      each.has_ended = api_.is_reached(after_[turn]);
      sight.has_moved |= each.has_ended;
      if (!each.has_ended) seen_.push_back(each.stream);
      const bool is_news = !sight.awaited || each.stream == compute_;
      if (!each.has_ended && is_news && api_.is_reached(before_[turn])) {
        sight.awaited = each.request;
        sight.holds_up_compute = each.stream == compute_;
      }
    }
    if (each.has_ended && turn == retired_) ++retired_;
  }
  return sight;
}

}  // namespace trireme::nccl

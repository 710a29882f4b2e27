#include "device/cuda/upload_ring.h"

#include <algorithm>
#include <cstring>

namespace trireme::cuda {

UploadRing::UploadRing(Gpu& gpu) : gpu_(gpu), memory_(gpu.make_pinned_memory(kSegments * kSegmentBytes)) {
  for (auto& events : last_read_) std::ranges::generate(events, [&] { return gpu.make_event(); });
}

void UploadRing::send(uintptr_t to, const std::byte* from, int64_t bytes, Stream stream, Gpu::Stream native) {
  constexpr int64_t kAlignment = 256;
  for (int64_t sent = 0; sent < bytes;) {
    if (filled_ == kSegmentBytes) enter_next_segment();
    const int64_t count = std::min(bytes - sent, kSegmentBytes - filled_);
    const Tensor staged{.address = memory_ + segment_ * kSegmentBytes + filled_};
    std::memcpy(staged.row(0), from + sent, count);
    gpu_.copy(to + sent, staged.address, count, native);
    gpu_.record(last_read_[segment_][static_cast<size_t>(stream)], native);
    filled_ += round_up(count, kAlignment);
    sent += count;
  }
}

void UploadRing::enter_next_segment() {
  segment_ = (segment_ + 1) % kSegments;
  filled_ = 0;
  for (const Gpu::Event event : last_read_[segment_]) gpu_.synchronize_event(event);
}

}  // namespace trireme::cuda

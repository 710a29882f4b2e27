#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "device/dither.h"

namespace trireme {

// The columns of a flat buffer that hold a piece of one parameter.
struct Segment {
  int64_t offset = 0;
  int64_t size = 0;
  Dither dither;       // its window starts at `offset`
  bool decays = true;  // for an optimizer
};

// The segments that one launch works on. What lies between them, such as padding, is neither read nor written. They
// are kept in the op itself, so a GPU gets them with the kernel's arguments.
class Segments {
 public:
  static constexpr int kMost = 40;  // a block with a bias and an adapter on everything has 36 parameters

  static Segments one(int64_t size, const Dither& dither = {}) {
    Segments segments;
    segments.add({0, size, dither});
    return segments;
  }

  void add(const Segment& segment) {
    expect(!full(), "segments are added while there is room");
    if (segment.size > 0) items_[count_++] = segment;
  }

  constexpr int size() const { return count_; }
  constexpr bool full() const { return count_ == kMost; }
  constexpr bool empty() const { return count_ == 0; }
  constexpr const Segment& operator[](int i) const { return items_[i]; }
  constexpr const Segment* begin() const { return items_.data(); }
  constexpr const Segment* end() const { return items_.data() + count_; }

 private:
  std::array<Segment, kMost> items_{};
  int count_ = 0;
};

// Calls launch(segments) as seldom as it can for segment_of(item) of all items. Empty segments are left out.
template <class Items, class SegmentOf, class Launch>
void launch_on_segments(const Items& items, const SegmentOf& segment_of, const Launch& launch) {
  Segments segments;
  for (const auto& item : items) {
    if (segments.full()) launch(std::exchange(segments, {}));
    segments.add(segment_of(item));
  }
  if (!segments.empty()) launch(segments);
}

}  // namespace trireme

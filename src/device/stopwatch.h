#pragma once

#include <cstdint>

namespace trireme {

// Tells when a device reached a point in its work.
class Stopwatch {
 public:
  enum class Mark : int64_t {};

  virtual ~Stopwatch() = default;

  // The present end of the device's current stream.
  virtual Mark mark() = 0;
  // Waits until the device has reached the mark. Only differences between results mean anything.
  virtual double seconds_at(Mark mark) = 0;
};

}  // namespace trireme

#pragma once

// The watchdog's evidence that a process is getting somewhere. Work that may take long (reading, writing, computing,
// downloading) beats at least every few seconds; mere waiting never does.

#include <atomic>
#include <cstdint>

namespace trireme::pulse {

inline std::atomic<uint64_t> beats = 0;

// From any thread. Beats that collide may count as one.
inline void beat() { beats.store(beats.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

}  // namespace trireme::pulse

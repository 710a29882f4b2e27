#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trireme {

// Names one process for good, although the kernel reuses its number.
struct ProcessId {
  std::string system;  // the boot and the pid namespace, within which alone `pid` means something
  int pid = 0;
  int64_t started = 0;  // in clock ticks after boot

  static ProcessId of_self();
  // One word, which `parse` reads back. What it cannot read is a process elsewhere.
  std::string text() const;
  static ProcessId parse(const std::string& text);

  enum class State { kRunning, kStopped, kGone, kElsewhere };
  State state() const;
  // Does nothing to a process that is gone or elsewhere.
  void signal(int number) const;
};

// This process's children, their children and so on.
std::vector<ProcessId> descendants();

// "SIGTERM".
std::string signal_name(int number);

}  // namespace trireme

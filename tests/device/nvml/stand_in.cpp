// Stands in for libnvidia-ml.so.1. With OLD_DRIVER, it has only a few of the functions.
//
// $STAND_IN_NVML chooses what it reports: "mismatch" does not start, "sick" has bad memory and other users, and
// "consumer" supports no ECC. Any other value is a healthy and idle GPU. It has every GPU but the one on bus ff.

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

enum { kSuccess = 0, kNotSupported = 3, kNotFound = 6, kInsufficientSize = 7, kVersionMismatch = 18 };
using Count = unsigned long long;

bool is(const char* state) {
  const char* chosen = std::getenv("STAND_IN_NVML");
  return chosen != nullptr && std::strcmp(chosen, state) == 0;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return is("mismatch") ? kVersionMismatch : kSuccess; }

int nvmlSystemGetDriverVersion(char* version, unsigned length) {
  std::snprintf(version, length, "535.104.05");
  return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, void** gpu) {
  static int handle;
  *gpu = &handle;
  return std::strstr(bus_id, ":ff:") != nullptr ? kNotFound : kSuccess;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*gpu*/, Count* reasons) {
  *reasons = is("sick") ? 0x48 : 0x04;  // too hot, or just at its power limit
  return kSuccess;
}

struct Process {
  unsigned pid;
  Count bytes;
};

int nvmlDeviceGetComputeRunningProcesses(void* /*gpu*/, unsigned* count, Process* processes) {
  const Process all[] = {{static_cast<unsigned>(::getpid()), 1 << 29}, {5000001, ~0ULL}, {5000002, 3ULL << 34}};
  const unsigned room = *count;
  *count = is("sick") ? 3 : 1;
  if (room < *count) return kInsufficientSize;
  std::copy_n(all, *count, processes);
  return kSuccess;
}

#ifndef OLD_DRIVER

int nvmlShutdown() { return kSuccess; }

const char* nvmlErrorString(int status) {
  return status == kVersionMismatch ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlSystemGetProcessName(unsigned pid, char* name, unsigned length) {
  if (pid != 5000002) return kNotFound;
  std::snprintf(name, length, "/usr/bin/python3");
  return kSuccess;
}

int nvmlDeviceGetEccMode(void* /*gpu*/, int* current, int* pending) {
  *current = *pending = 1;
  return is("consumer") ? kNotSupported : kSuccess;
}

int nvmlDeviceGetTotalEccErrors(void* /*gpu*/, int is_uncorrected, int is_for_life, Count* count) {
  *count = is_for_life != 0 ? 900 : (is("sick") ? (is_uncorrected != 0 ? 2 : 41) : 0);
  return is("consumer") ? kNotSupported : kSuccess;
}

int nvmlDeviceGetRemappedRows(void* /*gpu*/, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                              unsigned* failed) {
  *corrected = *uncorrected = 3;
  *pending = is("sick") ? 1 : 0;
  *failed = 0;
  return is("consumer") ? kNotSupported : kSuccess;
}

#endif
}

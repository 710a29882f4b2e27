#include "device/trace/trace_device.h"

#include <cstring>

namespace trireme {

uintptr_t TraceDevice::allocate(int64_t /*bytes*/) {
  return uintptr_t{1} << 62;  // no process can map this, so a stray read faults
}

void TraceDevice::download(void* to, const Tensor& from) { std::memset(to, 0, from.bytes()); }

}  // namespace trireme

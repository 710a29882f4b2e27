#include "device/host_device.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstring>

#include "base/wording.h"

namespace trireme {

uintptr_t HostDevice::allocate(int64_t bytes) {
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw MemoryError("", fmt::format("the system refused {} of memory", format_bytes(bytes)),
                      "raise the limit (see `ulimit -v`), or lower train.microbatch_tokens and data.max_length");
  }
  // Huge pages spare the matmuls most of their TLB misses. Where there are none, this does nothing.
  ::madvise(memory, bytes, MADV_HUGEPAGE);
  return reinterpret_cast<uintptr_t>(memory);
}

void HostDevice::release(uintptr_t address, int64_t bytes) noexcept {
  ::munmap(reinterpret_cast<void*>(address), bytes);  // NOLINT(performance-no-int-to-ptr)
}

void HostDevice::upload(const Tensor& to, const void* from) {
  expect(to.dense(), "an uploaded tensor is dense");
  if (to.size() > 0) std::memcpy(to.row(0), from, to.bytes());
}

void HostDevice::download(void* to, const Tensor& from) {
  expect(from.dense(), "a downloaded tensor is dense");
  if (from.size() > 0) std::memcpy(to, from.row(0), from.bytes());
}

}  // namespace trireme

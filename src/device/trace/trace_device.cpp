#include "device/trace/trace_device.h"

#include <cstring>

namespace trireme {

uintptr_t TraceDevice::allocate(int64_t /*bytes*/) {
  return uintptr_t{1} << 62;  // no process can map this, so a stray read faults
}

void TraceDevice::download(void* to, const Tensor& from) { std::memset(to, 0, from.bytes()); }

void TraceDevice::launch(const Op& op) {
  if (on_launch) on_launch(op);
  if (const auto* matmul = std::get_if<op::Matmul>(&op)) {
    flops_ += 2 * static_cast<double>(matmul->out.size()) * static_cast<double>(matmul->depth());
  } else if (const auto* experts = std::get_if<op::ExpertMatmul>(&op)) {
    flops_ += experts->flops();
  } else if (const auto* gradient = std::get_if<op::ExpertWeightGradient>(&op)) {
    flops_ += gradient->flops();
  } else if (const auto* copy = std::get_if<op::Copy>(&op); copy != nullptr && copy->in.place != copy->out.place) {
    host_traffic_ += copy->in.bytes();
  }
}

}  // namespace trireme

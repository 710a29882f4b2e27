#include "comm/nccl/calls.h"

#include <algorithm>

namespace trireme::nccl {
namespace {

Element summed_as(DType dtype) {
  if (dtype == DType::kBF16) return Element::kBF16;
  expect(dtype == DType::kF32 || dtype == DType::kF64, "a sum is of bf16, fp32 or fp64");
  return dtype == DType::kF32 ? Element::kF32 : Element::kF64;
}

}  // namespace

Call call_for(const Transfer& transfer, int rank, int ranks) {
  using enum TransferKind;
  const auto& [kind, data, peer] = transfer;
  expect(data.place == Place::kDevice && data.dense(), "NCCL moves dense device tensors");
  const bool is_sliced = kind == kReduceScatter || kind == kAllGather;
  expect(!is_sliced || data.size() % ranks == 0, "a tensor divides evenly over its group");
  expect(is_sliced || kind == kAllReduce || (peer >= 0 && peer < ranks), "a peer is in the group");

  const auto elements = static_cast<size_t>(data.size());
  const auto bytes = static_cast<size_t>(data.bytes());
  const uintptr_t whole = data.address;
  const uintptr_t own_slice = whole + bytes / ranks * rank;
  switch (kind) {
    case kAllReduce: return {kind, whole, whole, elements, summed_as(data.dtype)};
    case kReduceScatter: return {kind, whole, own_slice, elements / ranks, summed_as(data.dtype)};
    case kAllGather: return {kind, own_slice, whole, bytes / ranks, Element::kByte};
    case kBroadcast: return {kind, whole, whole, bytes, Element::kByte, peer};
    case kSend: return {kind, whole, 0, bytes, Element::kByte, peer};
    case kReceive: break;
  }
  return {kind, 0, whole, bytes, Element::kByte, peer};
}

size_t receives_to_group(std::span<const Call> held) {
  size_t count = 0;
  for (; count < held.size(); ++count) {
    if (std::ranges::count(held.last(count), held[held.size() - 1 - count].peer, &Call::peer) > 0) break;
  }
  return count;
}

}  // namespace trireme::nccl

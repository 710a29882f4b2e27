#pragma once

// Attention on packed bf16 samples in cuDNN's terms. Each operand is a tensor [slots, heads, tokens, features] with
// ragged offsets: a slot's tokens start at its offset, and those past its length do not exist.

#include <array>
#include <compare>
#include <cstdint>

namespace trireme::cuda {

// The forward pass has those before kDOut. The statistics are fp32, with one feature.
enum Operand { kQ, kK, kV, kOut, kStatistics, kDOut, kDQ, kDK, kDV, kOperands };

// All that a graph depends on.
struct AttentionShape {
  bool backward = false;
  int64_t slots = 0;   // at least the samples
  int64_t tokens = 0;  // at least those of all samples together, so also a bound on each
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  bool causal = true;
  int64_t window = 0;  // as in op::Attention, which is how cuDNN counts its left bound
  float scale = 0;
  std::array<int64_t, kOperands> token_strides{};

  auto operator<=>(const AttentionShape&) const = default;

  int operands() const { return backward ? kOperands : kDOut; }

  std::array<int64_t, 4> dimensions(int operand) const {
    const bool of_keys = operand == kK || operand == kV || operand == kDK || operand == kDV;
    return {slots, of_keys ? kv_heads : heads, tokens, operand == kStatistics ? 1 : head_size};
  }

  // Token-major, also for the statistics: head-major ones gave gradients of zero in cuDNN 9.22 to 9.26.
  std::array<int64_t, 4> strides(int operand) const {
    return {tokens * token_strides[operand], dimensions(operand)[3], token_strides[operand], 1};
  }
};

struct AttentionOperands {
  std::array<uintptr_t, kOperands> data{};
  std::array<uintptr_t, kOperands> offsets{};  // slots + 1 int64 each, in elements
  uintptr_t lengths = 0;                       // slots int32
  uintptr_t workspace = 0;
};

class AttentionGraph {
 public:
  virtual ~AttentionGraph() = default;

  virtual int64_t workspace_bytes() const = 0;
  virtual void run(const AttentionOperands& operands, void* stream) = 0;
};

}  // namespace trireme::cuda

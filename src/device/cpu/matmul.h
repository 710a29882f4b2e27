#pragma once

#include <memory>

#include "device/cpu/workspace.h"
#include "device/ops.h"

namespace trireme::cpu {

// Matmuls through oneDNN, where packed_matmul.h does not take them. It keeps the primitive of each shape that it has
// met, made for the thread count of that first call, so one Multiplier serves either the whole team or one thread
// inside it.
class Multiplier {
 public:
  Multiplier();
  Multiplier(Multiplier&&) noexcept;
  ~Multiplier();

  void run(const op::Matmul& op, Workspace workspace);

  // For matmuls that share their `b`. This copies it into the workspace in the layout that oneDNN would otherwise
  // make each time. It does nothing, and returns null, for fp32 or if there is no room.
  struct Packing;
  const Packing* pack(const op::Matmul& op, Workspace& workspace);
  void run_packed(const op::Matmul& op, const Packing& packing, Workspace workspace);

 private:
  struct Primitives;

  void run_widened(const op::Matmul& op, Workspace workspace);

  std::unique_ptr<Primitives> primitives_;
};

// The rows [row, row + rows), columns [col, col + cols) and depth [deep, deep + depth) of a matmul.
op::Matmul block_of(const op::Matmul& op, int64_t row, int64_t rows, int64_t col, int64_t cols, int64_t deep,
                    int64_t depth);

// The size of as few equal parts as can be, each a multiple of `grain` and at most about `most`.
constexpr int64_t even_part(int64_t size, int64_t most, int64_t grain) {
  return size > 0 ? round_up(divide_up(size, divide_up(size, most)), grain) : grain;
}

// Whether its bf16 operands are copied as fp32 first, since oneDNN has no such matmul on this machine.
bool is_widened(const op::Matmul& op);

// False also where ONEDNN_MAX_CPU_ISA rules it out.
bool may_use_avx2();
bool may_use_avx512();
// The units that multiply bf16 faster than fp32 here ("AMX", "AVX-512 BF16"), or nullptr.
const char* bf16_matrix_units();

}  // namespace trireme::cpu

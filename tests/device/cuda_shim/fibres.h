#pragma once

// Runs a CUDA grid on one host thread: block after block, with a fibre for each of a block's threads.
//
// The schedule is as unfair as CUDA allows. A lane runs until it needs the rest of its warp, and a warp until it
// reaches a barrier, so a kernel that lacks one computes something else in one of the two orders. Whatever would be
// undefined on a GPU ends the process with a message.

#include <cstddef>
#include <cstdint>

namespace trireme::test::shim {

struct Index {
  unsigned x = 0;
};

struct Position {
  Index thread;
  Index block;
  Index threads;
  Index blocks;
};
extern Position position;  // of the running fibre

enum class Order { kRising, kFalling };  // of blocks, warps and lanes
void set_order(Order order);

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes;
  int most_shared_bytes;  // of the GPU
  void (*kernel)(const void* arguments);
};

// What a launch calls. Each user of the shim defines it: to run the grid at once, or later on a copy of the arguments.
void submit(const Grid& grid, const void* arguments, size_t argument_bytes, void* stream);

// Shared memory starts as NaN in every block, and is a heap block of exactly `shared_bytes`.
void run_grid(const Grid& grid, const void* arguments);
void* shared_memory();

void sync_block();
void sync_warp();
uint64_t shuffle_xor(uint64_t value, int mask);

// The destination is NaN from now until the thread waits.
void copy_later(void* to, const void* bytes, size_t count);
void finish_copies();

// ldmatrix.x4, which here also refuses rows that share a bank, and mma.m16n8k16 on bf16.
void load_matrices(uint32_t* to, const uint16_t* row, bool transposed);
void multiply_add(float* sum, const uint32_t* a, uint32_t b0, uint32_t b1);

}  // namespace trireme::test::shim

#include "device/cuda_shim/fibres.h"

#include <ucontext.h>

#include <cstring>
#include <memory>
#include <vector>

#include "device/cuda_shim/warp.h"

namespace trireme::test::shim {

Position position;

namespace {

constexpr int kMostThreads = 1024;
constexpr size_t kStackBytes = 256 << 10;

struct Copy {
  void* to;
  size_t count;
  std::byte bytes[16];
};

struct Fibre {
  void* resume_at[5];
  std::unique_ptr<std::byte[]> stack;
  bool ended;
  Instruction awaited;  // null at a barrier of the block
  std::vector<Copy> copies;
};

struct Machine {
  Order order = Order::kRising;
  void (*kernel)(const void*) = nullptr;
  const void* arguments = nullptr;
  std::vector<std::byte> shared;
  void* scheduler[5] = {};
  Fibre fibres[kMostThreads] = {};
  Lanes lanes{};
} machine;

Fibre& running() { return machine.fibres[position.thread.x]; }
Operands& own_operands() { return machine.lanes[position.thread.x % kWarpSize]; }
int64_t in_order(int64_t i, int64_t count) { return machine.order == Order::kRising ? i : count - 1 - i; }

// The builtins save three words, where swapcontext makes a system call.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void switch_to(void** to, void** from) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void await(Instruction instruction) {
  running().awaited = instruction;
  switch_to(machine.scheduler, running().resume_at);
}

// A fibre serves the same thread of every block.
void serve() {
  for (;;) {
    await(nullptr);
    machine.kernel(machine.arguments);
    require(running().copies.empty(), "a thread waits for its copies before it ends");
    running().ended = true;
  }
}

[[gnu::noipa]] void create_running_fibre() {
  static ucontext_t context;
  running().stack.reset(new std::byte[kStackBytes]);
  getcontext(&context);
  context.uc_stack = {.ss_sp = running().stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, serve, 0);
  if (__builtin_setjmp(machine.scheduler) == 0) setcontext(&context);
}

// Returns whether the warp waits at a barrier; otherwise it has ended.
bool run_warp(int warp) {
  Fibre* const fibres = machine.fibres + warp * kWarpSize;
  for (;;) {
    int ended = 0;
    int awaiting = 0;
    Instruction instruction = nullptr;
    for (int i = 0; i < kWarpSize; ++i) {
      const auto lane = static_cast<int>(in_order(i, kWarpSize));
      Fibre& fibre = fibres[lane];
      position.thread.x = warp * kWarpSize + lane;
      if (!fibre.ended) switch_to(fibre.resume_at, machine.scheduler);
      if (instruction == nullptr) instruction = fibre.awaited;
      ended += fibre.ended ? 1 : 0;
      awaiting += instruction != nullptr && fibre.awaited == instruction ? 1 : 0;
    }
    if (instruction == nullptr) {
      require(ended % kWarpSize == 0, "all threads of a block reach a barrier, or none");
      return ended == 0;
    }
    require(awaiting == kWarpSize, "all lanes of a warp take part in its instructions");
    instruction(machine.lanes);
  }
}

void run_block() {
  const auto warps = static_cast<int>(position.threads.x / kWarpSize);
  if (!machine.shared.empty()) std::memset(machine.shared.data(), 0xff, machine.shared.size());
  for (unsigned thread = 0; thread < position.threads.x; ++thread) machine.fibres[thread].ended = false;
  for (int waiting = warps; waiting > 0;) {
    waiting = 0;
    for (int i = 0; i < warps; ++i) waiting += run_warp(static_cast<int>(in_order(i, warps))) ? 1 : 0;
    require(waiting % warps == 0, "all threads of a block reach a barrier, or none");
  }
}

void require_shared(const void* pointer, size_t bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(machine.shared.data());
  require(offset < machine.shared.size() && offset + bytes <= machine.shared.size() && offset % bytes == 0,
          "an access to shared memory is aligned and lies inside it");
}

}  // namespace

void set_order(Order order) { machine.order = order; }

void run_grid(const Grid& grid, const void* arguments) {
  const auto [blocks, threads, shared_bytes, most_shared_bytes, kernel] = grid;
  require(blocks > 0 && blocks <= INT32_MAX && threads > 0 && threads <= kMostThreads && threads % kWarpSize == 0 &&
              shared_bytes <= most_shared_bytes,
          "a grid has whole warps, and fits the GPU");
  machine.kernel = kernel;
  machine.arguments = arguments;
  machine.shared = std::vector<std::byte>(shared_bytes);
  position.threads.x = threads;
  position.blocks.x = static_cast<unsigned>(blocks);
  for (int thread = 0; thread < threads; ++thread) {
    position.thread.x = thread;
    if (!running().stack) create_running_fibre();
  }
  for (int64_t i = 0; i < blocks; ++i) {
    position.block.x = static_cast<unsigned>(in_order(i, blocks));
    run_block();
  }
}

void* shared_memory() { return machine.shared.data(); }

void sync_block() { await(nullptr); }
void sync_warp() { await(synchronise); }

uint64_t shuffle_xor(uint64_t value, int mask) {
  own_operands().value = value;
  own_operands().mask = mask;
  await(shuffle);
  return own_operands().value;
}

void copy_later(void* to, const void* bytes, size_t count) {
  require_shared(to, count);
  std::memcpy(running().copies.emplace_back(Copy{to, count, {}}).bytes, bytes, count);
  std::memset(to, 0xff, count);
}

void finish_copies() {
  for (const Copy& copy : running().copies) std::memcpy(copy.to, copy.bytes, copy.count);
  running().copies.clear();
}

void load_matrices(uint32_t* to, const uint16_t* row, bool transposed) {
  require_shared(row, 8 * sizeof(uint16_t));
  own_operands().row = row;
  own_operands().loaded = to;
  await(transposed ? load_transposed : load);
}

void multiply_add(float* sum, const uint32_t* a, uint32_t b0, uint32_t b1) {
  own_operands() = {.sum = sum, .a = a, .b = {b0, b1}};
  await(multiply);
}

}  // namespace trireme::test::shim

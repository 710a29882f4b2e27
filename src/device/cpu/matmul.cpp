#include "device/cpu/matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "device/cpu/kernels.h"
#include "device/cpu/packed_matmul.h"

namespace trireme::cpu {
namespace {

const dnnl::engine& engine() {
  static const dnnl::engine instance(dnnl::engine::kind::cpu, 0);
  return instance;
}

dnnl::memory::desc describe(const Tensor& t, bool transposed = false) {
  using Dims = dnnl::memory::dims;
  const auto type = t.dtype == DType::kBF16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
  return transposed ? dnnl::memory::desc(Dims{t.cols, t.rows}, type, Dims{1, t.stride})
                    : dnnl::memory::desc(Dims{t.rows, t.cols}, type, Dims{t.stride, 1});
}

// Empty if oneDNN has no such matmul on this machine.
dnnl::matmul::primitive_desc describe(const op::Matmul& op, const dnnl::memory::desc& b) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::post_ops afterwards;
#if DNNL_VERSION_MAJOR < 3
  if (op.scale != 1) attributes.set_output_scales(0, {op.scale});
#else
  if (op.scale != 1) afterwards.append_eltwise(dnnl::algorithm::eltwise_linear, op.scale, 0);
#endif
  if (op.accumulate) afterwards.append_sum();
  attributes.set_post_ops(afterwards);
  const auto a = describe(op.a, op.transpose_a);
  const auto bias = op.bias ? describe(op.bias.flat()) : dnnl::memory::desc();
#if DNNL_VERSION_MAJOR < 3
  return {dnnl::matmul::desc(a, b, bias, describe(op.out)), attributes, engine(), /*allow_empty=*/true};
#else
  return {engine(), a, b, bias, describe(op.out), attributes, /*allow_empty=*/true};
#endif
}

class Primitive {
 public:
  explicit Primitive(const dnnl::matmul::primitive_desc& description)
      : matmul_(description), scratch_bytes_(static_cast<int64_t>(description.scratchpad_desc().get_size())) {
    const std::array layouts = {description.dst_desc(), description.src_desc(), description.weights_desc(),
                                description.scratchpad_desc(), description.bias_desc()};
    for (size_t i = 0; i < layouts.size(); ++i) memories_[i] = dnnl::memory(layouts[i], engine(), DNNL_MEMORY_NONE);
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void execute(const dnnl::stream& stream, const op::Matmul& op, void* scratch) const {
    constexpr std::array kRoles = {DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_SCRATCHPAD, DNNL_ARG_BIAS};
    const std::array<void*, kRoles.size()> data = {op.out.row(0), op.a.row(0), op.b.row(0), scratch, op.bias.row(0)};
    std::array<dnnl_exec_arg_t, kRoles.size()> arguments{};
    const int count = op.bias ? 5 : 4;
    for (int i = 0; i < count; ++i) {
      memories_[i].set_data_handle(data[i]);
      arguments[i] = {kRoles[i], memories_[i].get()};
    }
    // The C call, because the C++ one builds a vector each time.
    expect(dnnl_primitive_execute(matmul_.get(), stream.get(), count, arguments.data()) == dnnl_success,
           "oneDNN runs a matmul that it accepted");
  }

 private:
  dnnl::matmul matmul_;
  int64_t scratch_bytes_;
  std::array<dnnl::memory, 5> memories_;
};

bool onednn_multiplies_bf16() {
  static const bool supported = [] {
    const Tensor square{.dtype = DType::kBF16, .rows = 64, .cols = 64, .stride = 64};
    const auto description = describe(op::Matmul{.out = square, .a = square, .b = square}, describe(square));
    return description && !std::string_view(description.impl_info_str()).starts_with("ref");
  }();
  return supported;
}

#ifdef __x86_64__
// Each instruction set's value holds the bits of those that it includes.
bool may_use(dnnl::cpu_isa wanted) {
  const auto bits = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}
#endif

}  // namespace

struct Multiplier::Packing {
  dnnl::memory from;
  dnnl::memory to;
  dnnl::reorder reorder;
};

struct Multiplier::Primitives {
  using Key = std::array<int64_t, 7>;

  dnnl::stream stream{engine()};
  std::map<Key, Primitive> by_shape;

  std::map<Key, Packing> packings;

  static Key key_of(const op::Matmul& op, bool packed) {
    int64_t flags = std::bit_cast<uint32_t>(op.scale);
    for (const bool flag : {packed, op.transpose_a, op.transpose_b, op.accumulate, static_cast<bool>(op.bias),
                            op.a.dtype == DType::kBF16, op.out.dtype == DType::kBF16}) {
      flags = 2 * flags + (flag ? 1 : 0);
    }
    return {flags, op.out.rows, op.out.cols, op.depth(), op.a.stride, op.b.stride, op.out.stride};
  }

  // A packing depends on `b` alone, so that the blocks of all matmuls with one `b` can share their primitives.
  const Packing& packing_of(const op::Matmul& op) {
    const Key key = {op.transpose_b ? 1 : 0, op.b.rows, op.b.cols, op.b.stride, size_of(op.b.dtype)};
    auto found = packings.find(key);
    if (found == packings.end()) {
      const auto plain = describe(op.b, op.transpose_b);
      const auto type = op.b.dtype == DType::kBF16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
      const dnnl::memory::desc any({op.depth(), op.out.cols}, type, dnnl::memory::format_tag::any);
      const dnnl::memory from(plain, engine(), DNNL_MEMORY_NONE);
      const dnnl::memory to(describe(op, any).weights_desc(), engine(), DNNL_MEMORY_NONE);
      found = packings.emplace(key, Packing{from, to, dnnl::reorder(from, to)}).first;
    }
    return found->second;
  }

  const Primitive& get(const op::Matmul& op, const Packing* packing = nullptr) {
    const Key key = key_of(op, packing != nullptr);
    auto found = by_shape.find(key);
    if (found == by_shape.end()) {
      const auto description =
          describe(op, packing != nullptr ? packing->to.get_desc() : describe(op.b, op.transpose_b));
      expect(static_cast<bool>(description), "oneDNN has this matmul");
      found = by_shape.emplace(key, Primitive(description)).first;
    }
    return found->second;
  }
};

op::Matmul block_of(const op::Matmul& op, int64_t row, int64_t rows, int64_t col, int64_t cols, int64_t deep,
                    int64_t depth) {
  op::Matmul block = op;
  block.out = op.out.row_range(row, rows).col_range(col, cols);
  block.a = op.transpose_a ? op.a.row_range(deep, depth).col_range(row, rows)
                           : op.a.row_range(row, rows).col_range(deep, depth);
  block.b = op.transpose_b ? op.b.row_range(col, cols).col_range(deep, depth)
                           : op.b.row_range(deep, depth).col_range(col, cols);
  block.bias = op.bias && deep == 0 ? op.bias.col_range(col, cols) : Tensor{};
  block.accumulate = op.accumulate || deep > 0;
  return block;
}

bool is_widened(const op::Matmul& op) { return op.a.dtype == DType::kBF16 && !onednn_multiplies_bf16(); }

Multiplier::Multiplier() : primitives_(std::make_unique<Primitives>()) {}
Multiplier::Multiplier(Multiplier&&) noexcept = default;
Multiplier::~Multiplier() = default;

// NOLINTNEXTLINE(misc-no-recursion): each call halves a dimension.
void Multiplier::run(const op::Matmul& op, Workspace workspace) {
  if (suits_packed_matmul(op) && workspace.bytes() >= kPackedMatmulBytes) return run_packed_matmul(op, workspace);
  if (is_widened(op)) return run_widened(op, workspace);
  const Primitive& primitive = primitives_->get(op);
  if (primitive.scratch_bytes() <= workspace.bytes())
    return primitive.execute(primitives_->stream, op, workspace.data());

  // Too large for the workspace. Cut it between rows of its operands, since oneDNN's best code wants them dense.
  constexpr int64_t kSmallest = 64;
  const int64_t rows = op.out.rows;
  const int64_t cols = op.out.cols;
  const int64_t depth = op.depth();
  if (op.transpose_a && op.out.dtype == DType::kF32 && depth > kSmallest) {
    const int64_t half = round_up(depth / 2, kSmallest);
    run(block_of(op, 0, rows, 0, cols, 0, half), workspace);
    run(block_of(op, 0, rows, 0, cols, half, depth - half), workspace);
  } else if (rows > kSmallest) {
    const int64_t half = round_up(rows / 2, kSmallest);
    run(block_of(op, 0, half, 0, cols, 0, depth), workspace);
    run(block_of(op, half, rows - half, 0, cols, 0, depth), workspace);
  } else {
    run_widened(op, workspace);
  }
}

const Multiplier::Packing* Multiplier::pack(const op::Matmul& op, Workspace& workspace) {
  if (op.b.dtype != DType::kBF16 || !onednn_multiplies_bf16()) return nullptr;
  const Packing& packing = primitives_->packing_of(op);
  const auto bytes = static_cast<int64_t>(packing.to.get_desc().get_size());
  if (bytes > workspace.bytes() / 4 * 3) return nullptr;

  const Tensor packed = workspace.take(DType::kBF16, 1, bytes / 2);
  packing.from.set_data_handle(op.b.row(0));
  packing.to.set_data_handle(packed.row(0));
  const std::array<dnnl_exec_arg_t, 2> arguments = {
      {{DNNL_ARG_FROM, packing.from.get()}, {DNNL_ARG_TO, packing.to.get()}}};
  expect(dnnl_primitive_execute(packing.reorder.get(), primitives_->stream.get(), 2, arguments.data()) == dnnl_success,
         "oneDNN packs an operand that it accepted");
  return &packing;
}

void Multiplier::run_packed(const op::Matmul& op, const Packing& packing, Workspace workspace) {
  const Primitive& primitive = primitives_->get(op, &packing);
  if (primitive.scratch_bytes() > workspace.bytes()) return run(op, workspace);
  op::Matmul packed = op;
  packed.b.address = reinterpret_cast<uintptr_t>(packing.to.get_data_handle());
  primitive.execute(primitives_->stream, packed, workspace.data());
}

// The slow way, which always works: small blocks, copied as fp32. That is exact, so the arithmetic is unchanged.
void Multiplier::run_widened(const op::Matmul& op, Workspace workspace) {
  constexpr int64_t kSide = 240;  // rows a power of two apart would share a few sets of the cache
  const auto widen = [](const Tensor& t, Workspace& from) {
    const Tensor wide = from.take(DType::kF32, t.rows, t.cols);
    cpu::run(op::Copy{wide, t});
    return wide;
  };
  for (int64_t row = 0; row < op.out.rows; row += kSide) {
    for (int64_t col = 0; col < op.out.cols; col += kSide) {
      const int64_t rows = std::min(kSide, op.out.rows - row);
      const int64_t cols = std::min(kSide, op.out.cols - col);
      const Tensor out = op.out.row_range(row, rows).col_range(col, cols);
      Workspace after_sum = workspace;
      const Tensor sum = op.accumulate ? widen(out, after_sum) : after_sum.take(DType::kF32, rows, cols);
      for (int64_t deep = 0; deep < op.depth(); deep += kSide) {
        Workspace rest = after_sum;
        op::Matmul block = block_of(op, row, rows, col, cols, deep, std::min(kSide, op.depth() - deep));
        block.out = sum;
        block.a = widen(block.a, rest);
        block.b = widen(block.b, rest);
        if (block.bias) block.bias = widen(block.bias, rest);
        const Primitive& primitive = primitives_->get(block);
        expect(primitive.scratch_bytes() <= rest.bytes(), "a small matmul fits the CPU's workspace");
        primitive.execute(primitives_->stream, block, rest.data());
      }
      cpu::run(op::Copy{out, sum});
    }
  }
}

#ifdef __x86_64__
bool may_use_avx2() { return may_use(dnnl::cpu_isa::avx2); }
bool may_use_avx512() { return may_use(dnnl::cpu_isa::avx512_core); }

const char* bf16_matrix_units() {
  if (may_use(dnnl::cpu_isa::avx512_core_amx)) return "AMX";
  return may_use(dnnl::cpu_isa::avx512_core_bf16) ? "AVX-512 BF16" : nullptr;
}
#else
bool may_use_avx2() { return false; }
bool may_use_avx512() { return false; }
const char* bf16_matrix_units() { return onednn_multiplies_bf16() ? "bf16 units" : nullptr; }
#endif

}  // namespace trireme::cpu

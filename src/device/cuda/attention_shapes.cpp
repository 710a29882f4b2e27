#include "device/cuda/attention_shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>

namespace trireme::cuda {
namespace {

bool is_hopper(int architecture) { return architecture / 10 == 9; }

// cuDNN moves rows 16 bytes at a time, and computes nonsense from others without a word.
bool rows_are_aligned(std::initializer_list<Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& t) {
    return t.address % 16 == 0 && t.stride * size_of(t.dtype) % 16 == 0 && t.stride >= t.cols;
  });
}

// With other sizes, cuDNN's workspace is that of padded samples.
bool head_size_suits(int64_t size, bool on_hopper) {
  return size % 16 == 0 && (size <= 128 || (size == 256 && on_hopper));
}

int64_t power_of_two_from(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

uintptr_t take(uintptr_t& room, int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  const uintptr_t address = room;
  room += round_up(bytes, kAlignment);
  return address;
}

Tensor dense_like(const Tensor& t, uintptr_t& room) {
  return {take(room, t.bytes()), t.dtype, t.place, t.rows, t.cols, t.cols};
}

CudnnCall call_for(const op::Attention& op, const std::array<Tensor, kOperands>& tensors, uintptr_t room) {
  static_assert(kOperands <= kernels::RaggedLayout::kMaxTensors);
  const int64_t slots = slots_for(op.sample_starts.cols - 1);
  const int64_t tokens = tokens_for(op.q.rows);
  CudnnCall call{.shape = {.backward = static_cast<bool>(tensors[kDOut]),
                           .slots = slots,
                           .tokens = tokens,
                           .heads = op.heads(),
                           .kv_heads = op.kv_heads(),
                           .head_size = op.head_size,
                           .causal = op.causal,
                           .window = op.window < tokens ? op.window : 0,
                           .scale = op.score_scale()}};
  call.operands.lengths = take(room, slots * int64_t{sizeof(int32_t)});
  call.layout = {op.sample_starts, slots, call.operands.lengths};
  for (int i = 0; i < call.shape.operands(); ++i) {
    call.shape.token_strides[i] = tensors[i].stride;
    call.operands.data[i] = tensors[i].address;
    call.operands.offsets[i] = take(room, (slots + 1) * int64_t{sizeof(int64_t)});
    call.layout.offsets[i] = {call.operands.offsets[i], tensors[i].stride};
  }
  call.operands.workspace = room;
  return call;
}

}  // namespace

bool cudnn_suits(int architecture) { return is_hopper(architecture) || architecture / 10 == 10; }

std::string why_cudnn_is_off(const AttentionSetting& setting) {
  const int version = setting.versions.cudnn;
  // The first with grouped KV heads on packed samples, and a workspace that follows the number of tokens.
  const int least = is_hopper(setting.architecture) ? 90600 : 90700;
  if (setting.deterministic) return "train.deterministic is set";
  if (!cudnn_suits(setting.architecture))
    return fmt::format("cuDNN's packed attention needs padded memory on sm_{}", setting.architecture);
  if (version == 0) return setting.versions.why_no_cudnn;
  if (version < least) {
    return fmt::format("cuDNN {} is older than the {} that sm_{} needs", library_version_text(version),
                       library_version_text(least), setting.architecture);
  }
  if (version == 91000 || version == 91001)
    return fmt::format("the attention of cuDNN {} is known to be faulty", library_version_text(version));
  return "";
}

bool cudnn_takes(const op::Attention& op, int architecture) {
  // Its ALiBi takes its slopes from the number of heads on this rank, and its dropout has other random bits than ours.
  const bool plain = !op.slopes && !op.dropout && op.past() == 0 && op.soft_cap == 0 && (op.causal || op.window == 0);
  const bool size_suits = head_size_suits(op.head_size, is_hopper(architecture));
  return op.q.dtype == DType::kBF16 && op.q.rows > 0 && plain && size_suits && op.log_sum_exp.stride == op.heads() &&
         op.log_sum_exp.address % 16 == 0 && rows_are_aligned({op.q, op.k, op.v, op.out});
}

bool cudnn_takes(const op::AttentionBackward& op, int architecture) {
  return cudnn_takes(op.forward, architecture) && rows_are_aligned({op.d_out, op.d_q, op.d_k, op.d_v});
}

int64_t slots_for(int64_t samples) {
  // An empty slot costs next to nothing.
  int64_t slots = 32;
  while (slots < samples) slots *= 4;
  return slots;
}

int64_t tokens_for(int64_t tokens) {
  // Two steps for each doubling, since the workspace grows with it.
  const int64_t power = power_of_two_from(std::max<int64_t>(tokens, 1024));
  return power > 1024 && tokens <= power / 4 * 3 ? power / 4 * 3 : power;
}

// As cuDNN 9.19 and 9.27 size it, which a test checks, and a sixteenth more for later releases.
int64_t cudnn_backward_bytes(const AttentionSizes& sizes) {
  if (sizes.dtype != DType::kBF16 || !sizes.is_plain || !head_size_suits(sizes.head_size, true)) return 0;
  const int64_t queries = sizes.heads * sizes.head_size;
  const int64_t keys = sizes.kv_heads * sizes.head_size;
  // Per token: the queries' gradient in fp32, with the stride of the fused buffer, and a sum for each head. With
  // grouped KV heads, also the keys' and values' gradients for each query head, and their dense sums.
  const int64_t grouped = sizes.heads != sizes.kv_heads ? 8 * queries + 4 * keys : 0;
  const int64_t per_token = 4 * ((sizes.has_gates ? 2 : 1) * queries + 2 * keys) + 4 * sizes.heads + grouped;
  const int64_t layout = slots_for(sizes.tokens) * (kOperands + 1) * int64_t{sizeof(int64_t)};
  return (tokens_for(sizes.tokens) * per_token + layout) / 16 * 17;
}

CudnnCall cudnn_call(const op::Attention& op, uintptr_t workspace) {
  return call_for(op, {op.q, op.k, op.v, op.out, op.log_sum_exp}, workspace);
}

CudnnCall cudnn_call(const op::AttentionBackward& op, uintptr_t workspace) {
  const op::Attention& f = op.forward;
  const bool staged = f.heads() != f.kv_heads() && (op.d_k.stride != op.d_k.cols || op.d_v.stride != op.d_v.cols);
  const Tensor d_k = staged ? dense_like(op.d_k, workspace) : op.d_k;
  const Tensor d_v = staged ? dense_like(op.d_v, workspace) : op.d_v;
  CudnnCall call = call_for(f, {f.q, f.k, f.v, f.out, f.log_sum_exp, op.d_out, op.d_q, d_k, d_v}, workspace);
  if (staged) {
    call.dense_d_k = d_k;
    call.dense_d_v = d_v;
  }
  return call;
}

}  // namespace trireme::cuda

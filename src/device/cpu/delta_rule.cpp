// The delta rule in chunks, with the names of device/delta_scratch.h. A thread takes one key head of one sample, and
// goes through its value heads in turn.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/tiled_ops.h"
#include "device/cpu/tiles.h"
#include "device/delta_scratch.h"

namespace trireme::cpu {
namespace {

constexpr int64_t kChunk = op::DeltaRule::kChunk;
constexpr int64_t kPadding = 16;  // of a sample's last chunk: few shapes, and whole vectors

using PerToken = std::array<float, kChunk>;

template <class Function>
PerToken for_each_token(const Function& function) {
  PerToken values;
  for (int64_t i = 0; i < kChunk; ++i) values[i] = function(i);
  return values;
}

// One chunk of one value head. Its tiles are dense and padded; tokens of padding neither write nor decay.
class Chunk {
 public:
  Chunk(const op::DeltaRule& op, int64_t head, int64_t first, int64_t end, Multiplier& multiplier, Workspace workspace)
      : op_(op),
        multiplier_(multiplier),
        workspace_(workspace),
        head_(head),
        first_(first),
        tokens_(std::min(kChunk, end - first)),
        rows_(round_up(tokens_, kPadding)) {
    // Differences of the sums would lose digits in fp32 where the decay is strong, so the factors come from fp64.
    std::array<double, kChunk> sums{};
    for (int64_t i = 0; i < kChunk; ++i) {
      const float* gates = op.gates.row<float>(first + std::min(i, tokens_ - 1));
      beta[i] = i < tokens_ ? gates[head] : 0;
      sums[i] = (i > 0 ? sums[i - 1] : 0) + (i < tokens_ ? gates[op.heads() + head] : 0);
    }
    e = for_each_token([&](int64_t i) { return factor_for(sums[i]); });
    f = for_each_token([&](int64_t i) { return factor_for(sums.back() - sums[i]); });
    decays = wide(rows_, rows_);
    fill_with_decays(decays, sums.data());
    q = tile(keys_of(op.q));
    k = tile(keys_of(op.k));
  }

  // The chunk's part of a tensor with a row for each token.
  Tensor keys_of(const Tensor& t) const { return part_of(t, head_ / (op_.heads() / op_.key_heads()), op_.key_size); }
  Tensor values_of(const Tensor& t) const { return part_of(t, head_, op_.value_size()); }
  Tensor square_of(const Tensor& t) const { return part_of(t, head_, kChunk).col_range(0, rows_); }
  Tensor state_in(const Tensor& states) const {
    return states.row_range((first_ / kChunk * op_.heads() + head_) * op_.key_size, op_.key_size);
  }
  Tensor unpadded(const Tensor& t) const { return t.first_rows(tokens_); }

  // An operand for matmuls: Mix's result, in the op's dtype. A tile has the chunk's padded rows.
  Tensor operand(int64_t rows, Mix of) {
    of.out = workspace_.take(op_.q.dtype, rows, of.in.cols);
    mix(of);
    return of.out;
  }
  Tensor tile(const Tensor& in, const float* factors = nullptr, const Tensor& mask = {}) {
    return operand(rows_, {.in = in, .factors = factors, .mask = mask});
  }

  // Matmuls into fp32. `multiply` makes a new result.
  Tensor multiply(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
    const Tensor out = wide(transpose_a ? a.cols : a.rows, transpose_b ? b.rows : b.cols);
    multiplier_.run({out, a, b, transpose_a, transpose_b}, workspace_);
    return out;
  }
  void add_product(const Tensor& sum, const Tensor& a, const Tensor& b, bool transpose_a = false,
                   bool transpose_b = false) {
    multiplier_.run({sum, a, b, transpose_a, transpose_b, /*accumulate=*/true}, workspace_);
  }
  Tensor wide(int64_t rows, int64_t cols) { return workspace_.take(DType::kF32, rows, cols); }

  Tensor scores() { return tile(multiply(q, k, false, true), nullptr, decays); }

  Tensor inverse() {
    const Tensor lower = multiply(k, k, false, true);
    mix({.out = lower, .in = lower, .factors = beta.data(), .mask = decays});
    const Tensor inverse = wide(rows_, rows_);
    invert_unit_lower(inverse, lower);
    return tile(inverse);
  }

  // U. `state` is not given at a sample's start.
  Tensor writes(const Tensor& inverse, const Tensor& state) {
    Tensor targets = values_of(op_.v);
    if (state) {
      const Tensor recalled = unpadded(multiply(k, state, false, false));
      mix({recalled, recalled, for_each_token([&](int64_t i) { return -e[i]; }).data(), targets});
      targets = recalled;
    }
    return multiply(inverse, tile(targets, beta.data()), false, false);
  }

  // Multiplies a state, or its gradient, by the whole chunk's decay.
  void decay(const Tensor& state) const { mix({state.flat(), state.flat(), &e.back()}); }

  PerToken beta{};
  PerToken e{};
  PerToken f{};
  Tensor decays;  // D
  Tensor q;
  Tensor k;

 private:
  // Like exp_of, it gives 0 for what could lead to subnormals, which are slow.
  static float factor_for(double exponent) { return exponent < -30 ? 0 : std::exp(static_cast<float>(exponent)); }
  Tensor part_of(const Tensor& t, int64_t head, int64_t size) const {
    return t.row_range(first_, tokens_).col_range(head * size, size);
  }

  const op::DeltaRule& op_;
  Multiplier& multiplier_;
  Workspace workspace_;
  int64_t head_;
  int64_t first_;
  int64_t tokens_;
  int64_t rows_;
};

// The tokens [first, last) of one value head.
struct Task {
  int64_t first;
  int64_t last;
  int64_t head;
  Multiplier& multiplier;
  Workspace workspace;
};

template <class Body>
void for_each_task(const op::DeltaRule& op, std::span<Multiplier> per_thread, Workspace workspace, const Body& body) {
  const int32_t* starts = op.sample_starts.row<int32_t>(0);
  const int64_t group = op.heads() / op.key_heads();
  std::atomic<int64_t> next = 0;
  on_each_thread([&](int thread, int threads) {
    for (int64_t task = next++; task < (op.sample_starts.cols - 1) * op.key_heads(); task = next++) {
      const int64_t sample = task / op.key_heads();
      for (int64_t member = 0; member < group; ++member) {
        body(Task{starts[sample], starts[sample + 1], task % op.key_heads() * group + member, per_thread[thread],
                  workspace.part(thread, threads)});
      }
    }
  });
}

// Goes forwards through a sample. It writes the op's output or else, for the backward pass, T, U and S to `scratch`.
void sweep(const op::DeltaRule& op, Task task, const DeltaScratch* scratch) {
  const Tensor sum = op.state ? op.state.row_range(task.head * op.key_size, op.key_size)
                              : task.workspace.take(DType::kF32, op.key_size, op.value_size());
  if (!op.state) mix({.out = sum});
  for (int64_t first = task.first; first < task.last; first += kChunk) {
    Chunk chunk(op, task.head, first, task.last, task.multiplier, task.workspace);
    const Tensor state = first > task.first || op.state ? chunk.operand(sum.rows, {.in = sum}) : Tensor{};
    const Tensor inverse = chunk.inverse();
    const Tensor writes = chunk.writes(inverse, state);
    if (scratch != nullptr) {
      mix({chunk.square_of(scratch->inverses), chunk.unpadded(inverse)});
      mix({chunk.values_of(scratch->writes), chunk.unpadded(writes)});
      if (state) mix({chunk.state_in(scratch->states), state});
    } else {
      const Tensor out = chunk.multiply(chunk.scores(), chunk.tile(writes), false, false);
      if (state) mix({out, chunk.multiply(chunk.q, state, false, false), chunk.e.data(), out});
      mix({chunk.values_of(op.out), chunk.unpadded(out), for_each_token([&](int64_t) { return op.scale; }).data()});
    }
    if (first + kChunk >= task.last && !op.state) return;
    chunk.decay(sum);
    chunk.add_product(sum, chunk.k, chunk.tile(writes, chunk.f.data()), /*transpose_a=*/true);
  }
}

// The tiles from which a chunk's gradients are made. S is not given in a sample's first chunk, nor dS in its last.
struct Operands {
  Tensor state;
  Tensor d_state;
  Tensor writes;
  Tensor d_out;
  Tensor d_targets;
};

PerToken dots_of(const Tensor& a, const Tensor& b) {
  PerToken dots{};
  if (a) dot_rows(dots.data(), a, b);
  return dots;
}

void write_gradients(const op::DeltaRuleBackward& op, Chunk& chunk, const Operands& in, int64_t head, int64_t first) {
  const PerToken minus_one = for_each_token([](int64_t) { return -1.0F; });
  const PerToken minus_e = for_each_token([&](int64_t i) { return -chunk.e[i]; });
  const Tensor wide_a = chunk.multiply(in.d_targets, in.writes, false, true);
  for (int64_t i = 0; i < wide_a.rows; ++i) wide_a.row<float>(i)[i] = 0;
  mix({.out = wide_a, .in = wide_a, .factors = minus_one.data(), .mask = chunk.decays});
  const Tensor b = chunk.tile(chunk.multiply(in.d_out, in.writes, false, true), nullptr, chunk.decays);

  const Tensor d_q = chunk.multiply(b, chunk.k, false, false);
  const Tensor g = chunk.multiply(chunk.tile(wide_a), chunk.k, false, false);
  if (in.state) {
    mix({d_q, chunk.multiply(in.d_out, in.state, false, true), chunk.e.data(), d_q});
    mix({g, chunk.multiply(in.d_targets, in.state, false, true), minus_e.data(), g});
  }
  const Tensor n = chunk.multiply(b, chunk.q, true, false);
  chunk.add_product(n, chunk.tile(wide_a, chunk.beta.data()), chunk.k, /*transpose_a=*/true);
  const Tensor z = in.d_state ? chunk.multiply(in.writes, in.d_state, false, true) : Tensor{};

  const PerToken of_q = dots_of(d_q, chunk.q);
  const PerToken of_g = dots_of(g, chunk.k);
  const PerToken of_n = dots_of(n, chunk.k);
  const PerToken of_z = dots_of(z, chunk.k);
  const PerToken of_v = dots_of(chunk.unpadded(in.d_targets), chunk.values_of(op.forward.v));
  // A token's decay acts on the tokens from it on, and on what those before it have written to the next state.
  const Tensor d_gates = op.d_gates.row_range(first, chunk.unpadded(d_q).rows);
  const int64_t decay_col = op.forward.heads() + head;
  double sum = in.state && in.d_state ? chunk.e.back() * dots_of(in.state.flat(), in.d_state.flat())[0] : 0;
  for (int64_t i = 0; i < d_gates.rows; sum += chunk.f[i] * of_z[i], ++i)
    d_gates.row<float>(i)[decay_col] = static_cast<float>(sum);
  sum = 0;
  for (int64_t i = d_gates.rows - 1; i >= 0; --i) {
    sum += of_q[i] + chunk.beta[i] * of_g[i] - of_n[i];
    d_gates.row<float>(i)[decay_col] += static_cast<float>(sum);
    d_gates.row<float>(i)[head] = of_v[i] + of_g[i];
  }

  if (z) mix({n, z, chunk.f.data(), n});
  mix({n, g, chunk.beta.data(), n});
  const bool follows_another = head % (op.forward.heads() / op.forward.key_heads()) > 0;
  for (const auto& [to, terms] : {std::pair{chunk.keys_of(op.d_q), d_q}, {chunk.keys_of(op.d_k), n}})
    mix({to, chunk.unpadded(terms), nullptr, follows_another ? to : Tensor{}});
  mix({chunk.values_of(op.d_v), chunk.unpadded(in.d_targets), chunk.beta.data()});
}

void sweep_back(const op::DeltaRuleBackward& op, Task task, const DeltaScratch& scratch) {
  const op::DeltaRule& forward = op.forward;
  const Tensor sum = task.workspace.take(DType::kF32, forward.key_size, forward.value_size());
  mix({.out = sum});
  for (int64_t index = divide_up(task.last - task.first, kChunk) - 1; index >= 0; --index) {
    const int64_t first = task.first + index * kChunk;
    Chunk chunk(forward, task.head, first, task.last, task.multiplier, task.workspace);
    Operands in{
        .state = index > 0 ? chunk.state_in(scratch.states) : Tensor{},
        .d_state = first + kChunk < task.last ? chunk.operand(sum.rows, {.in = sum}) : Tensor{},
        .writes = chunk.tile(chunk.values_of(scratch.writes)),
        .d_out = chunk.tile(chunk.values_of(op.d_out), for_each_token([&](int64_t) { return forward.scale; }).data())};
    const Tensor d_writes = chunk.multiply(chunk.scores(), in.d_out, true, false);
    if (in.d_state) mix({d_writes, chunk.multiply(chunk.k, in.d_state, false, false), chunk.f.data(), d_writes});
    in.d_targets =
        chunk.tile(chunk.multiply(chunk.tile(chunk.square_of(scratch.inverses)), chunk.tile(d_writes), true, false));
    write_gradients(op, chunk, in, task.head, first);
    if (index == 0) return;
    const PerToken recall = for_each_token([&](int64_t i) { return -chunk.beta[i] * chunk.e[i]; });
    chunk.decay(sum);
    chunk.add_product(sum, chunk.q, chunk.tile(in.d_out, chunk.e.data()), /*transpose_a=*/true);
    chunk.add_product(sum, chunk.k, chunk.tile(in.d_targets, recall.data()), /*transpose_a=*/true);
  }
}

}  // namespace

void run(const op::DeltaRule& op, std::span<Multiplier> per_thread, Workspace workspace) {
  for_each_task(op, per_thread, workspace, [&](const Task& task) { sweep(op, task, nullptr); });
}

void run(const op::DeltaRuleBackward& op, std::span<Multiplier> per_thread, Workspace workspace) {
  const DeltaScratch scratch(op.forward, /*backward=*/true);
  for_each_task(op.forward, per_thread, workspace, [&](const Task& task) {
    sweep(op.forward, task, &scratch);
    sweep_back(op, task, scratch);
  });
}

}  // namespace trireme::cpu

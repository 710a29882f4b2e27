// Performer's attention, in fp32. Every sum in it pairs tokens with features, with the weight exp(x . x' - shift). So a
// thread keeps one of either side in its registers, and the other side streams past in shared memory, where all threads
// read the same address. A block takes a whole head of a sample, whose context it keeps in the workspace.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

using Statistic = op::Performer::Statistic;

// Past 32 values, a thread's own party and its sum would not both fit its registers, so the first is in shared memory
// too.
template <int kSize>
constexpr bool kSharesOwn = kSize > 32;
template <int kSize>
constexpr int kThreadsFor = kSharesOwn<kSize> ? 64 : 128;

// A token or a feature. Heads are padded with zeros to kSize.
template <int kSize>
struct alignas(16) Party {
  float x[kSize];  // a scaled query or key, or a row of the features
  float y[kSize];  // a value, a row of the context, or the gradient of either's like
  float last;      // goes with `y`, for the denominator
  float shift;
};

template <int kSize>
TRIREME_DEVICE float dot_of(const float (&a)[kSize], const float (&b)[kSize]) {
  float sums[4] = {};
  TRIREME_EACH(i, kSize) sums[i % 4] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

struct PerformerWork {
  op::PerformerBackward op;  // in the forward pass, only its `forward`
  float input_scale;
  int heads;
  Tensor contexts;  // [2 * blocks * M, D + 1]: each block's context, and then its gradient
};

template <int kSize>
class PerformerHead {
 public:
  using Entry = Party<kSize>;
  static constexpr int kPerformerThreads = kThreadsFor<kSize>;

  TRIREME_DEVICE PerformerHead(const PerformerWork& work, int task)
      : work_(work),
        op_(work.op.forward),
        first_(index_at(op_.sample_starts, task / work.heads)),
        length_(index_at(op_.sample_starts, task / work.heads + 1) - first_),
        head_(task % work.heads),
        size_(static_cast<int>(op_.features.cols)),
        features_(static_cast<int>(op_.features.rows)) {}

  TRIREME_DEVICE void forward() const {
    float key_max = op_.padded_length > length_ ? 0 : -kInfinity;
    find_maxima(op_.k, [&](int /*t*/, float max) { key_max = fmaxf(key_max, max); });
    key_max = across_block<Max>(key_max);
    for (int t = thread_in_block(); t < length_; t += kPerformerThreads) statistic(t, Statistic::kKeyMax) = key_max;
    find_maxima(op_.q, [&](int t, float max) { statistic(t, Statistic::kQueryMax) = max; });
    sum_keys();
    mix(
        length_, [&](int t, Entry& to) { read_token(op_.q, Statistic::kQueryMax, t, to); }, features_,
        feature_reader(0),
        [&](int t, const Entry& sum) {
          statistic(t, Statistic::kDenominator) = sum.last;
          write(op_.out, t, sum.y, 1 / sum.last);
        });
  }

  TRIREME_DEVICE void backward() const {
    const op::PerformerBackward& op = work_.op;
    const auto query = [&](int t, Entry& to) {
      read_token(op_.q, Statistic::kQueryMax, t, to);
      read(op.d_out, t, to.y, 1 / statistic(t, Statistic::kDenominator));
      to.last = 0;
      each_to_read(
          [&](int i) { to.last -= i < size_ ? to.y[i] * element_at(op_.out, first_ + t, head_ * size_ + i) : 0; });
    };
    sum_keys();
    mix(features_, feature_reader(-1), length_, query, [&](int j, const Entry& sum) { keep(1, j, sum, 0); });
    mix(length_, key_reader(), features_, feature_reader(1),
        [&](int t, const Entry& sum) { write(op.d_v, t, sum.y, 1); });
    differentiate(op.d_q, query, 0);
    differentiate(op.d_k, key_reader(), 1);
  }

 private:
  TRIREME_DEVICE float& statistic(int t, Statistic which) const {
    return float_at(op_.statistics, first_ + t, head_ * Statistic::kStatistics + which);
  }
  // `which` is 0 for the context, and 1 for its gradient.
  TRIREME_DEVICE float* context_row(int which, int j) const {
    return &float_at(work_.contexts, (int64_t{2} * blockIdx.x + which) * features_ + j, 0);
  }

  // Only registers need constant indices.
  template <class Body>
  static TRIREME_DEVICE void each_to_read(const Body& body) {
    if constexpr (kSharesOwn<kSize>) {
#pragma unroll 1
      for (int i = 0; i < kSize; ++i) body(i);
    } else {
      TRIREME_EACH(i, kSize) body(i);
    }
  }
  TRIREME_DEVICE void read(const Tensor& from, int t, float (&to)[kSize], float factor) const {
    each_to_read([&](int i) { to[i] = i < size_ ? factor * element_at(from, first_ + t, head_ * size_ + i) : 0; });
  }
  TRIREME_DEVICE void write(const Tensor& to, int t, const float (&from)[kSize], float factor) const {
    TRIREME_EACH(i, kSize) {
      if (i < size_) set_element(to, first_ + t, head_ * size_ + i, factor * from[i]);
    }
  }
  TRIREME_DEVICE void read_token(const Tensor& from, Statistic max, int t, Entry& to) const {
    read(from, t, to.x, work_.input_scale);
    to.shift = dot_of(to.x, to.x) / 2 + statistic(t, max);
  }
  TRIREME_DEVICE auto key_reader() const {
    return [this](int t, Entry& to) {
      read_token(op_.k, Statistic::kKeyMax, t, to);
      read(op_.v, t, to.y, 1);
      to.last = 1;
    };
  }
  // With a `which` of -1, a feature comes without its context.
  TRIREME_DEVICE auto feature_reader(int which) const {
    return [this, which](int j, Entry& to) {
      each_to_read([&](int i) {
        to.x[i] = i < size_ ? element_at(op_.features, j, i) : 0;
        to.y[i] = i < size_ && which >= 0 ? context_row(which, j)[i] : 0;
      });
      to.last = which >= 0 ? context_row(which, j)[size_] : 0;
      to.shift = 0;
    };
  }
  TRIREME_DEVICE void keep(int which, int j, const Entry& sum, float more) const {
    TRIREME_EACH(i, kSize) {
      if (i < size_) context_row(which, j)[i] = sum.y[i];
    }
    context_row(which, j)[size_] = sum.last + more;
  }

  // Calls meet(own, other, sum) for every pair, and finish(index, sum) for each of the owned. The whole block then sees
  // what that has written.
  template <class ReadOwn, class ReadOther, class Meet, class Finish>
  TRIREME_DEVICE void pair_up(int owned, const ReadOwn& read_own, int others, const ReadOther& read_other,
                              const Meet& meet, const Finish& finish) const {
    Entry* const tile = shared<Entry>();
#pragma unroll 1
    for (int index = thread_in_block(); index - thread_in_block() < owned; index += kPerformerThreads) {
      Entry in_registers{};
      Entry& own = kSharesOwn<kSize> ? tile[kPerformerThreads + thread_in_block()] : in_registers;
      Entry sum{.shift = -kInfinity};
      if (index < owned) read_own(index, own);
#pragma unroll 1
      for (int first = 0; first < others; first += kPerformerThreads) {
        const int count = smaller(kPerformerThreads, others - first);
        if (thread_in_block() < count) read_other(first + thread_in_block(), tile[thread_in_block()]);
        __syncthreads();
#pragma unroll 1
        for (int i = 0; i < count && index < owned; ++i) {
          if constexpr (kSharesOwn<kSize>) asm volatile("" ::: "memory");  // or it would be hoisted into registers
          meet(own, tile[i], sum);
        }
        __syncthreads();
      }
      if (index < owned) finish(index, sum);
    }
    __syncthreads();
  }

  template <class Finish>
  TRIREME_DEVICE void find_maxima(const Tensor& tokens, const Finish& finish) const {
    pair_up(
        length_, [&](int t, Entry& to) { read(tokens, t, to.x, work_.input_scale); }, features_, feature_reader(-1),
        [](const Entry& own, const Entry& other, Entry& sum) { sum.shift = fmaxf(sum.shift, dot_of(own.x, other.x)); },
        [&](int t, const Entry& sum) { finish(t, sum.shift); });
  }

  static TRIREME_DEVICE float weight_of(const Entry& own, const Entry& other) {
    return fast_exp(dot_of(own.x, other.x) - own.shift - other.shift);
  }

  // Sums the others' `y` and `last`, each times phi.
  template <class ReadOwn, class ReadOther, class Finish>
  TRIREME_DEVICE void mix(int owned, const ReadOwn& read_own, int others, const ReadOther& read_other,
                          const Finish& finish) const {
    const auto meet = [&](const Entry& own, const Entry& other, Entry& sum) {
      const float phi = weight_of(own, other) + op_.epsilon;
      TRIREME_EACH(i, kSize) sum.y[i] += phi * other.y[i];
      sum.last += phi * other.last;
    };
    pair_up(owned, read_own, others, read_other, meet, finish);
  }

  TRIREME_DEVICE void sum_keys() const {
    const auto padding = static_cast<float>(op_.padded_length - length_);
    mix(features_, feature_reader(-1), length_, key_reader(), [&](int j, const Entry& sum) {
      keep(0, j, sum, padding > 0 ? padding * (fast_exp(-statistic(0, Statistic::kKeyMax)) + op_.epsilon) : 0);
    });
  }

  template <class ReadToken>
  TRIREME_DEVICE void differentiate(const Tensor& d_in, const ReadToken& token, int which) const {
    const auto meet = [](const Entry& own, const Entry& other, Entry& sum) {
      const float d_exponent = weight_of(own, other) * (dot_of(own.y, other.y) + own.last * other.last);
      TRIREME_EACH(i, kSize) sum.x[i] += d_exponent * (other.x[i] - own.x[i]);
    };
    pair_up(length_, token, features_, feature_reader(which), meet,
            [&](int t, const Entry& sum) { write(d_in, t, sum.x, work_.input_scale); });
  }

  const PerformerWork& work_;
  const op::Performer& op_;
  int first_;
  int length_;
  int head_;
  int size_;
  int features_;
};

template <int kSize, bool kBackward>
__global__ void __launch_bounds__(kThreadsFor<kSize>) performer(const __grid_constant__ PerformerWork work) {
  const Tensor& starts = work.op.forward.sample_starts;
#pragma unroll 1
  for (auto task = static_cast<int>(blockIdx.x); task < (starts.cols - 1) * work.heads;
       task += static_cast<int>(gridDim.x)) {
    if (index_at(starts, task / work.heads) == index_at(starts, task / work.heads + 1)) continue;
    const PerformerHead<kSize> head(work, task);
    if constexpr (kBackward) {
      head.backward();
    } else {
      head.forward();
    }
  }
}

template <bool kBackward>
void start_performer(const op::PerformerBackward& op, const Queue& queue) {
  const op::Performer& forward = op.forward;
  const int64_t rows = 2 * forward.features.rows;
  const int64_t cols = forward.features.cols + 1;
  const int64_t room = kWorkspaceBytes / (rows * round_up(cols, kPack) * size_of(DType::kF32));
  const int64_t blocks = smaller((forward.sample_starts.cols - 1) * forward.heads(), room);
  const PerformerWork work{op, forward.input_scale(), static_cast<int>(forward.heads()),
                           matrix_at(queue.workspace, blocks * rows, cols)};
  if (forward.features.cols <= 32)
    return start(performer<32, kBackward>, blocks, kThreadsFor<32>, kThreadsFor<32> * sizeof(Party<32>), queue, work);
  start(performer<64, kBackward>, blocks, kThreadsFor<64>, 2 * kThreadsFor<64> * sizeof(Party<64>), queue, work);
}

}  // namespace

void launch(const op::Performer& op, const Queue& queue) { start_performer<false>({.forward = op}, queue); }

void launch(const op::PerformerBackward& op, const Queue& queue) { start_performer<true>(op, queue); }

}  // namespace trireme::cuda::kernels

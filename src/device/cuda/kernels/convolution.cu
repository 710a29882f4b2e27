// The causal depthwise convolution. A thread takes a pack of columns through a run of tokens, and keeps its taps.

#include "device/cuda/kernels/pack.cuh"
#include "device/cuda/kernels/rows.cuh"

namespace trireme::cuda::kernels {
namespace {

constexpr int kTaps = op::CausalConv::kMostTaps;

template <class Form>
struct Convolve {
  static constexpr int64_t kRun = 16;

  op::CausalConv op;

  TRIREME_DEVICE void operator()(Spot run) const {
    const auto taps = static_cast<int>(op.weight.cols);
    Pack by_lag[kTaps];
    TRIREME_EACH(lag, kTaps) {
      TRIREME_EACH(i, kPack)
      by_lag[lag][i] = lag < taps && i < run.count ? element_at(op.weight, run.col + i, taps - 1 - lag) : 0;
    }
    for (int64_t t = run.row * kRun; t < smaller(op.in.rows, (run.row + 1) * kRun); ++t) {
      Bits sources[kTaps];
      TRIREME_EACH(lag, kTaps) {
        const int64_t later = op.backward ? t + lag : t;
        const int64_t row = op.backward ? later : t - lag;
        const bool counts = lag < taps && later < op.in.rows && index_at(op.positions, later) >= lag;
        sources[lag] = fetch(as<Form>(row < 0 ? op.history : op.in),
                             {row < 0 ? taps - 1 + row : row, run.col, counts ? run.count : 0});
      }
      Pack sum{};
      TRIREME_EACH(lag, kTaps) {
        const Pack source = unpack(as<Form>(op.in), sources[lag]);
        TRIREME_EACH(i, kPack) sum[i] += by_lag[lag][i] * source[i];
      }
      store(as<Form>(op.out), run.in_row(t), sum);
    }
  }
};

// Each run of tokens writes its terms of the taps' gradient as one row of `terms`.
template <class Form>
struct DifferentiateTaps {
  op::CausalConvGradient op;
  Tensor terms;
  int64_t run_length;

  TRIREME_DEVICE void operator()(Spot run) const {
    const auto taps = static_cast<int>(op.d_weight.cols);
    Pack by_lag[kTaps] = {};
    for (int64_t t = run.row * run_length; t < smaller(op.in.rows, (run.row + 1) * run_length); ++t) {
      const int lags = smaller(taps, index_at(op.positions, t) + 1);
      const Pack d_out = load(as<Form>(op.d_out), run.in_row(t));
      TRIREME_EACH(lag, kTaps) {
        const Pack in = load(as<Form>(op.in), {t - lag, run.col, lag < lags ? run.count : 0});
        TRIREME_EACH(i, kPack) by_lag[lag][i] += d_out[i] * in[i];
      }
    }
    TRIREME_EACH(lag, kTaps) {
      TRIREME_EACH(i, kPack) {
        if (lag < taps && i < run.count)
          float_at(terms, run.row, (run.col + i) * taps + taps - 1 - lag) = by_lag[lag][i];
      }
    }
  }
};

}  // namespace

void launch(const op::CausalConv& op, const Queue& queue) {
  with_signature<Signature<BF16>>({{op.out, op.in, op.history}}, [&]<class Form>(Signature<Form>) {
    for_each_pack(divide_up(op.in.rows, Convolve<Form>::kRun), op.in.cols, queue, Convolve<Form>{op});
  });
}

void launch(const op::CausalConvGradient& op, const Queue& queue) {
  const int64_t room = (kWorkspaceBytes - kSumRowsBytes) / size_of(DType::kF32) / round_up(op.d_weight.size(), kPack);
  const int64_t run_length = larger<int64_t>(64, divide_up(op.in.rows, room));
  const Tensor terms =
      matrix_at(queue.workspace + kSumRowsBytes, divide_up(op.in.rows, run_length), op.d_weight.size());
  with_signature<Signature<BF16>>({{op.d_out, op.in}}, [&]<class Form>(Signature<Form>) {
    for_each_pack(terms.rows, op.in.cols, queue, DifferentiateTaps<Form>{op, terms, run_length});
  });
  launch(op::SumRows{op.d_weight.flat(), terms}, queue);
}

}  // namespace trireme::cuda::kernels

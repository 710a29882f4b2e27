// Performer's attention, in fp32. A thread takes one head of one sample, a tile of tokens at a time, so the features of
// more tokens than that never exist. The values get a further column of ones, which makes the denominator the last
// column of the numerator, and the same matmuls serve both.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <tuple>

#include "base/threads.h"
#include "device/cpu/tiled_ops.h"
#include "device/cpu/tiles.h"

namespace trireme::cpu {
namespace {

using Statistic = op::Performer::Statistic;

constexpr int64_t kTile = 128;
constexpr int64_t kRowPadding = 32;
constexpr int64_t kVector = 16;

// One thread's memory. M and D + 1 are padded to whole vectors, and a tile's rows with zeros.
class PerformerTiles {
 public:
  PerformerTiles(const op::Performer& op, Multiplier& multiplier, Workspace workspace)
      : op_(op),
        size_(op.features.cols),
        multiplier_(multiplier),
        features_(workspace.take(DType::kF32, round_up(op.features.rows, kVector), round_up(size_ + 1, kVector))),
        context_(workspace.take(DType::kF32, features_.rows, features_.cols)),
        d_context_(workspace.take(DType::kF32, features_.rows, features_.cols)),
        x_(workspace.take(DType::kF32, kTile, features_.cols)),
        y_(workspace.take(DType::kF32, kTile, features_.cols)),
        result_(workspace.take(DType::kF32, kTile, features_.cols)),
        phi_(workspace.take(DType::kF32, kTile, features_.rows)),
        d_phi_(workspace.take(DType::kF32, kTile, features_.rows)),
        workspace_(workspace) {
    // The padding repeats the first feature, and so changes no maximum. The column of ones adds up a row of d_phi.
    for (int64_t j = 0; j < features_.rows; ++j) {
      mix({features_.row_range(j, 1), op.features.row_range(j < op.features.rows ? j : 0, 1)});
      features_.row<float>(j)[size_] = 1;
    }
    scales_.fill(op.input_scale());
  }

  void choose(int64_t first, int64_t last, int64_t head) {
    std::tie(first_, last_, head_) = std::tie(first, last, head);
  }

  void forward() {
    float max = padding() > 0 ? 0 : -std::numeric_limits<float>::infinity();
    for_each_tile([&] {
      project(op_.k);
      find_row_maxima(numbers_.data(), tile(phi_));
      max = std::max(max, *std::max_element(numbers_.begin(), numbers_.begin() + count_));
    });
    for (int64_t t = first_; t < last_; ++t) statistic(t, Statistic::kKeyMax) = max;
    sum_keys();
    for_each_tile([&] {
      project(op_.q);
      find_row_maxima(numbers_.data(), tile(phi_));
      for (int64_t i = 0; i < count_; ++i) statistic(start_ + i, Statistic::kQueryMax) = numbers_[i];
      make_features(Statistic::kQueryMax);
      multiply({tile(result_), tile(phi_), context_});
      for (int64_t i = 0; i < count_; ++i)
        numbers_[i] = 1 / (statistic(start_ + i, Statistic::kDenominator) = result_.row<float>(i)[size_]);
      mix({own(op_.out), real(result_), numbers_.data()});
    });
  }

  void backward(const op::PerformerBackward& op) {
    sum_keys();
    for_each_tile([&] {
      project(op_.q);
      make_features(Statistic::kQueryMax);
      for (int64_t i = 0; i < count_; ++i) numbers_[i] = 1 / statistic(start_ + i, Statistic::kDenominator);
      mix({tile(y_), own(op.d_out), numbers_.data()});
      dot_rows(numbers_.data(), real(y_), own(op_.out));
      for (int64_t i = 0; i < count_; ++i) y_.row<float>(i)[size_] = -numbers_[i];
      add_tile_to(d_context_);
      write_input_gradient(op.d_q, context_);
    });
    for_each_tile([&] {
      read_keys();
      multiply({tile(result_), tile(phi_), d_context_});
      mix({own(op.d_v), real(result_)});
      write_input_gradient(op.d_k, d_context_);
    });
  }

 private:
  template <class Body>
  void for_each_tile(const Body& body) {
    for (start_ = first_; start_ < last_; start_ += kTile) {
      count_ = std::min(kTile, last_ - start_);
      body();
    }
  }

  int64_t padding() const { return op_.padded_length - (last_ - first_); }
  float& statistic(int64_t token, Statistic which) const {
    return op_.statistics.row<float>(token)[head_ * Statistic::kStatistics + which];
  }
  // The present tile: in one of the op's tensors, and in one of this thread's with and without the padding.
  Tensor own(const Tensor& t) const { return t.row_range(start_, count_).col_range(head_ * size_, size_); }
  Tensor tile(const Tensor& t) const { return t.first_rows(round_up(count_, kRowPadding)); }
  Tensor real(const Tensor& t) const { return t.first_rows(count_).col_range(0, size_); }
  void multiply(const op::Matmul& op) { multiplier_.run(op, workspace_); }

  void project(const Tensor& in) {
    mix({tile(x_), own(in), scales_.data()});
    multiply({.out = tile(phi_), .a = tile(x_), .b = features_, .transpose_b = true});
  }

  void make_features(Statistic max) {
    dot_rows(numbers_.data(), tile(x_), tile(x_));
    for (int64_t i = 0; i < count_; ++i) numbers_[i] = numbers_[i] / 2 + statistic(start_ + i, max);
    exponentiate(tile(phi_), numbers_.data(), op_.epsilon);
  }

  void read_keys() {
    project(op_.k);
    make_features(Statistic::kKeyMax);
    mix({tile(y_), own(op_.v)});
    for (int64_t i = 0; i < count_; ++i) y_.row<float>(i)[size_] = 1;
  }

  // sum += phi^T y, but for the padding's rows, which stay zero so that those features count for nothing.
  void add_tile_to(const Tensor& sum) {
    multiply({.out = sum, .a = tile(phi_), .b = tile(y_), .transpose_a = true, .accumulate = start_ > first_});
    std::fill(sum.row<float>(op_.features.rows), sum.row<float>(sum.rows), 0.0F);
  }

  void sum_keys() {
    for_each_tile([&] {
      read_keys();
      add_tile_to(context_);
    });
    if (padding() <= 0) return;
    const float share =
        static_cast<float>(padding()) * (std::exp(-statistic(first_, Statistic::kKeyMax)) + op_.epsilon);
    for (int64_t j = 0; j < op_.features.rows; ++j) context_.row<float>(j)[size_] += share;
  }

  // From d_phi = y other^T.
  void write_input_gradient(const Tensor& d_in, const Tensor& other) {
    multiply({.out = tile(d_phi_), .a = tile(y_), .b = other, .transpose_b = true});
    differentiate_exponentials(tile(d_phi_), tile(phi_), op_.epsilon);
    multiply({tile(result_), tile(d_phi_), features_});
    for (int64_t i = 0; i < count_; ++i) numbers_[i] = -result_.row<float>(i)[size_];
    mix({result_.first_rows(count_), x_.first_rows(count_), numbers_.data(), result_});
    mix({own(d_in), real(result_), scales_.data()});
  }

  const op::Performer& op_;
  int64_t size_;
  Multiplier& multiplier_;
  Tensor features_;  // these three are [M, D + 1]
  Tensor context_;
  Tensor d_context_;
  Tensor x_;  // [tile, D + 1]: the scaled queries or keys
  Tensor y_;  // the values, or the gradients of the numerator and the denominator
  Tensor result_;
  Tensor phi_;  // [tile, M], as is the next
  Tensor d_phi_;
  Workspace workspace_;
  std::array<float, kTile> scales_{};
  std::array<float, kTile> numbers_{};  // one for each row of the tile
  int64_t first_ = 0;                   // the sample's tokens
  int64_t last_ = 0;
  int64_t head_ = 0;
  int64_t start_ = 0;  // the tile's
  int64_t count_ = 0;
};

template <class Body>
void for_each_head(const op::Performer& op, std::span<Multiplier> per_thread, Workspace workspace, const Body& body) {
  const auto* starts = op.sample_starts.row<int32_t>(0);
  const int64_t heads = op.heads();
  std::atomic<int64_t> next = 0;
  on_each_thread([&](int thread, int threads) {
    PerformerTiles tiles(op, per_thread[thread], workspace.part(thread, threads));
    for (int64_t task = next++; task < (op.sample_starts.cols - 1) * heads; task = next++) {
      tiles.choose(starts[task / heads], starts[task / heads + 1], task % heads);
      if (starts[task / heads] < starts[task / heads + 1]) body(tiles);
    }
  });
}

}  // namespace

void run(const op::Performer& op, std::span<Multiplier> per_thread, Workspace workspace) {
  for_each_head(op, per_thread, workspace, [](PerformerTiles& tiles) { tiles.forward(); });
}

void run(const op::PerformerBackward& op, std::span<Multiplier> per_thread, Workspace workspace) {
  for_each_head(op.forward, per_thread, workspace, [&](PerformerTiles& tiles) { tiles.backward(op); });
}

}  // namespace trireme::cpu

// A stand-in for cuDNN and its frontend, which computes from the dimensions, strides, offsets and lengths alone.

#include "device/cuda/module/cudnn.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "device/cuda/module/status.h"
#include "device/cuda_simulator/simulator.h"

namespace trireme::cuda {
namespace {

namespace simulator = test::simulator;
using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void add(Vector& sum, double factor, const Vector& term) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
}

// One sample.
class Slot {
 public:
  Slot(const AttentionShape& shape, const AttentionOperands& operands, int64_t slot)
      : length(static_cast<int32_t*>(pointer(operands.lengths))[slot]),
        shape_(shape),
        operands_(operands),
        slot_(slot),
        group_(shape.dimensions(kQ)[1] / shape.dimensions(kK)[1]) {}

  void forward(int64_t kv_head) const {
    for_each_query(kv_head, [&](int64_t head, int64_t t) {
      const auto [first, end] = keys_of(t);
      const Vector q = read(kQ, head, t);
      Vector scores;
      for (int64_t s = first; s < end; ++s) scores.push_back(shape_.scale * dot(q, read(kK, kv_head, s)));
      const double most = *std::ranges::max_element(scores);
      double sum = 0;
      for (const double score : scores) sum += std::exp(score - most);
      Vector out(q.size());
      for (int64_t s = first; s < end; ++s) add(out, std::exp(scores[s - first] - most) / sum, read(kV, kv_head, s));
      write(kOut, head, t, out);
      *at<float>(kStatistics, head, t) = static_cast<float>(most + std::log(sum));
    });
  }

  void backward(int64_t kv_head, double taint) const {
    std::vector<Vector> d_k(length, Vector(shape_.head_size));
    std::vector<Vector> d_v = d_k;
    for_each_query(kv_head, [&](int64_t head, int64_t t) {
      const auto [first, end] = keys_of(t);
      const Vector q = read(kQ, head, t);
      const Vector d_out = read(kDOut, head, t);
      const double expected = dot(d_out, read(kOut, head, t));
      Vector d_q(q.size(), taint);
      for (int64_t s = first; s < end; ++s) {
        const Vector k = read(kK, kv_head, s);
        const double weight = std::exp(shape_.scale * dot(q, k) - *at<float>(kStatistics, head, t));
        const double d_score = shape_.scale * weight * (dot(d_out, read(kV, kv_head, s)) - expected);
        add(d_q, d_score, k);
        add(d_k[s], d_score, q);
        add(d_v[s], weight, d_out);
      }
      write(kDQ, head, t, d_q);
    });
    for (int64_t s = 0; s < length; ++s) {
      write(kDK, kv_head, s, d_k[s]);
      write(kDV, kv_head, s, d_v[s]);
    }
  }

  const int64_t length;

 private:
  void for_each_query(int64_t kv_head, const auto& visit) const {
    for (int64_t i = 0; i < group_ * length; ++i) visit(kv_head * group_ + i / length, i % length);
  }

  std::pair<int64_t, int64_t> keys_of(int64_t t) const {
    return {shape_.window > 0 ? std::max<int64_t>(t - shape_.window + 1, 0) : 0, shape_.causal ? t + 1 : length};
  }

  template <class T>
  T* at(int operand, int64_t head, int64_t token) const {
    const auto strides = shape_.strides(operand);
    const int64_t offset = static_cast<int64_t*>(pointer(operands_.offsets[operand]))[slot_];
    return static_cast<T*>(pointer(operands_.data[operand])) + offset + head * strides[1] + token * strides[2];
  }

  Vector read(int operand, int64_t head, int64_t token) const {
    const auto* row = at<BFloat16>(operand, head, token);
    simulator::require(reinterpret_cast<uintptr_t>(row) % 16 == 0, "cuDNN's rows are aligned to 16");
    Vector values(shape_.dimensions(operand)[3]);
    std::transform(row, row + values.size(), values.begin(), [](BFloat16 value) { return value.to_float(); });
    return values;
  }

  void write(int operand, int64_t head, int64_t token, const Vector& values) const {
    std::ranges::transform(values, at<BFloat16>(operand, head, token),
                           [](double value) { return BFloat16::from(static_cast<float>(value)); });
  }

  const AttentionShape& shape_;
  const AttentionOperands& operands_;
  int64_t slot_;
  int64_t group_;
};

class Graph final : public AttentionGraph {
 public:
  explicit Graph(const AttentionShape& shape) : shape_(shape) {}

  // As the frontend counts it.
  int64_t workspace_bytes() const override {
    const auto& strides = shape_.token_strides;
    const int64_t group = shape_.heads / shape_.kv_heads;
    const int64_t of_all_heads = group > 1 ? group * (strides[kDK] + strides[kDV]) : 0;
    return shape_.backward ? shape_.tokens * 4 * (strides[kDQ] + strides[kStatistics] + of_all_heads) : 0;
  }

  void run(const AttentionOperands& operands, void* stream) override {
    const int64_t bytes = workspace_bytes();
    simulator::require(operands.workspace % 16 == 0 && simulator::is_device_memory(operands.workspace, bytes),
                       "cuDNN's workspace is aligned device memory");
    simulator::enqueue(stream, [shape = shape_, operands, bytes, reads_workspace = cudnn_version() < 91800] {
      auto* workspace = static_cast<float*>(pointer(operands.workspace));
      const double taint = reads_workspace && bytes > 0 ? workspace[0] + workspace[bytes / 4 - 1] : 0;
      std::memset(workspace, 0xff, bytes);
      int64_t tokens = 0;
      for (int64_t i = 0; i < shape.slots; ++i) {
        const Slot slot(shape, operands, i);
        simulator::require(slot.length >= 0 && (tokens += slot.length) <= shape.tokens, "the samples fit the graph");
        for (int64_t head = 0; head < shape.kv_heads; ++head)
          shape.backward ? slot.backward(head, taint) : slot.forward(head);
      }
    });
  }

 private:
  AttentionShape shape_;
};

class StandIn final : public Cudnn {
 public:
  std::unique_ptr<AttentionGraph> build(const AttentionShape& shape) override {
    if (shape.backward && simulator::refuses("backward")) throw RunError("", "cuDNN failed: no engine", "none");
    return std::make_unique<Graph>(shape);
  }
  std::string describe_gpu() override { return R"({"deviceName": "Simulated GPU"})"; }
};

}  // namespace

int cudnn_version() {
  const auto version = static_cast<int>(simulator::setting("SIMULATED_CUDNN", 91900));
  if (version == 0) throw InputError("", "there is no simulated cuDNN", "none");
  return version;
}

std::unique_ptr<Cudnn> open_cudnn(const std::string& /*place*/) { return std::make_unique<StandIn>(); }

}  // namespace trireme::cuda

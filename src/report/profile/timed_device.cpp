#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "device/op_name.h"
#include "report/profile/timed_seams.h"

namespace trireme::report {
namespace {

// An op's type and, for a matmul, its form and the shape of its weight.
using Key = std::array<int64_t, 4>;

Key key_of(const Op& op) {
  const auto type = static_cast<int64_t>(op.index());
  const auto* matmul = std::get_if<op::Matmul>(&op);
  if (matmul == nullptr) return {type};
  const Tensor& weight = matmul->transpose_a ? matmul->out : matmul->b;
  return {type, matmul->transpose_a ? 2 : (matmul->transpose_b ? 0 : 1), weight.rows, weight.cols};
}

std::string title_of(const Op& op) {
  constexpr std::array kForms = {"forward", "input gradient", "weight gradient"};
  const Key key = key_of(op);
  if (!std::holds_alternative<op::Matmul>(op)) return std::string(name_of(op));
  return fmt::format("Matmul {} x {}, {}", key[2], key[3], kForms[key[1]]);
}

class TimedDevice final : public Device {
 public:
  TimedDevice(Device& device, Timeline& timeline)
      : device_(device), timeline_(timeline), is_gpu_(device.info().is_gpu()) {}

  DeviceInfo info() const override { return device_.info(); }
  uintptr_t allocate(int64_t bytes) override { return device_.allocate(bytes); }
  void release(uintptr_t address, int64_t bytes) noexcept override { device_.release(address, bytes); }
  void pin(uintptr_t address, int64_t bytes) override { device_.pin(address, bytes); }
  void unpin(uintptr_t address) noexcept override { device_.unpin(address); }
  Event make_event() override { return device_.make_event(); }
  void synchronize(Event event) override { device_.synchronize(event); }
  void synchronize() override { device_.synchronize(); }

  void upload(const Tensor& to, const void* from) override {
    const OnStream same(device_, stream());
    device_.upload(to, from);
    const auto* integers = static_cast<const int32_t*>(from);
    if (to.dtype == DType::kI32) uploaded_[to.address].assign(integers, integers + to.size());
  }
  void download(void* to, const Tensor& from) override {
    const OnStream same(device_, stream());
    device_.download(to, from);
  }
  void record(Event event) override {
    const OnStream same(device_, stream());
    device_.record(event);
  }
  void wait(Event event) override {
    const OnStream same(device_, stream());
    device_.wait(event);
  }

 private:
  void launch(const Op& op) override {
    const OnStream same(device_, stream());
    const bool is_beside = is_gpu_ && stream() != Stream::kCompute;
    auto [kind, is_new] = kinds_.try_emplace({key_of(op), is_beside});
    if (is_new && is_beside)
      kind->second = timeline_.declare(title_of(op) + ", beside the rest", Timeline::Track::kBeside);
    if (is_new && !is_beside) kind->second = timeline_.declare(title_of(op), Timeline::Track::kCompute);
    const double flops = flops_of(op);
    const Timeline::Time start = timeline_.now();
    device_.run(op);
    timeline_.add(kind->second, start, flops);
  }

  // Of matmuls only, at two for a multiply-add. Attention has two for each key that a query sees, and five backward.
  double flops_of(const Op& op) {
    if (const auto* matmul = std::get_if<op::Matmul>(&op))
      return 2 * static_cast<double>(matmul->out.size()) * static_cast<double>(matmul->depth());
    if (const auto* forward = std::get_if<op::Attention>(&op)) return 4 * multiplied_pairs(*forward);
    if (const auto* backward = std::get_if<op::AttentionBackward>(&op)) return 10 * multiplied_pairs(backward->forward);
    if (const auto* experts = std::get_if<op::ExpertMatmul>(&op)) return experts->flops();
    if (const auto* gradient = std::get_if<op::ExpertWeightGradient>(&op)) return gradient->flops();
    if (const auto* forward = std::get_if<op::DeltaRule>(&op)) return delta_flops(*forward);
    if (const auto* backward = std::get_if<op::DeltaRuleBackward>(&op)) return 2.5 * delta_flops(backward->forward);
    if (const auto* forward = std::get_if<op::Performer>(&op)) return performer_flops(*forward);
    if (const auto* backward = std::get_if<op::PerformerBackward>(&op)) return 2.5 * performer_flops(backward->forward);
    return 0;
  }

  static double performer_flops(const op::Performer& op) {
    return static_cast<double>(op.q.rows * op.heads() * op::Performer::flops(op.features.rows, op.features.cols));
  }

  static double delta_flops(const op::DeltaRule& op) {
    return static_cast<double>(op.q.rows * op.heads() * op::DeltaRule::flops(op.key_size, op.value_size()));
  }

  double multiplied_pairs(const op::Attention& op) {
    const std::vector<int32_t>& starts = uploaded_.at(op.sample_starts.address);
    int64_t pairs = 0;
    for (size_t i = 1; i < starts.size(); ++i) pairs += op.pairs(starts[i] - starts[i - 1]);
    return static_cast<double>(pairs) * static_cast<double>(op.q.cols);
  }

  Device& device_;
  Timeline& timeline_;
  bool is_gpu_;
  std::map<std::pair<Key, bool>, int> kinds_;
  std::map<uintptr_t, std::vector<int32_t>> uploaded_;  // for the samples' lengths, which a download would wait for
};

}  // namespace

std::unique_ptr<Device> make_timed_device(Device& device, Timeline& timeline) {
  return std::make_unique<TimedDevice>(device, timeline);
}

}  // namespace trireme::report

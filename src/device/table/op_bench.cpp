#include "device/table/op_bench.h"

#include "base/random.h"

namespace trireme {
namespace {

constexpr int64_t kMargin = 128;

void fill_with_nan(Device& device, const Tensor& tensor) {
  device.upload(tensor, std::vector<uint8_t>(tensor.bytes(), 0xff).data());
}

}  // namespace

OpBench::OpBench(Device& device, DType dtype, int64_t bytes) : device_(device), dtype_(dtype), arena_(device, bytes) {}

Tensor OpBench::output(DType dtype, int64_t rows, int64_t cols) {
  contents_.push_back(arena_.take(Use::kWorkspace, dtype, 1, rows * cols + 2 * kMargin));
  fill_with_nan(device_, contents_.back());
  return contents_.back().view(rows, cols, kMargin);
}

Tensor OpBench::given(DType dtype, int64_t rows, std::span<const float> values) {
  const Tensor tensor = output(dtype, rows, std::ssize(values) / rows);
  write(tensor, std::vector<double>(values.begin(), values.end()));
  return tensor;
}

Tensor OpBench::input(DType dtype, int64_t rows, int64_t cols, float deviation) {
  const RandomStream random(contents_.size(), "op table");
  std::vector<float> values(rows * cols);
  for (size_t i = 0; i < values.size(); ++i) values[i] = deviation * random.normal(i);
  return given(dtype, rows, values);
}

Tensor OpBench::indices(const std::vector<int32_t>& values) {
  const Tensor tensor = arena_.take(Use::kWorkspace, DType::kI32, 1, std::ssize(values));
  device_.upload(tensor, values.data());
  return tensor;
}

Tensor OpBench::scratch(int64_t rows, int64_t cols) {
  const Tensor tensor = arena_.take(Use::kWorkspace, DType::kF32, rows, cols);
  fill_with_nan(device_, tensor);
  return tensor;
}

void OpBench::run(std::span<const Op> ops) {
  for (const Op& op : ops) device_.run(op);
}

std::vector<double> OpBench::read(const Tensor& tensor) const {
  std::vector<double> values(tensor.size());
  device_.download(values.data(), tensor);
  if (tensor.dtype == DType::kF64) return values;
  std::vector<float> narrow(values.size());
  convert_on_host(narrow.data(), DType::kF32, values.data(), tensor.dtype, tensor.size());
  return {narrow.begin(), narrow.end()};
}

void OpBench::write(const Tensor& tensor, std::span<const double> values) {
  if (tensor.dtype == DType::kF64) return device_.upload(tensor, values.data());
  const std::vector<float> narrow(values.begin(), values.end());
  std::vector<std::byte> stored(tensor.bytes());
  convert_on_host(stored.data(), tensor.dtype, narrow.data(), DType::kF32, tensor.size());
  device_.upload(tensor, stored.data());
}

}  // namespace trireme

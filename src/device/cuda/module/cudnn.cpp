// The one file that sees cuDNN's frontend, which is very slow to compile. It includes little of ours, so that it seldom
// has to be.

#include "device/cuda/module/cudnn.h"

#include <cudnn_frontend.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "device/cuda/module/shared_library.h"
#include "device/cuda/module/status.h"

// Where the frontend looks for cuDNN's functions.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace trireme::cuda {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

// The numbers by which a graph knows its tensors.
constexpr int64_t kFirstData = 1;
constexpr int64_t kFirstOffsets = kFirstData + int64_t{kOperands};
constexpr int64_t kQueryLengths = kFirstOffsets + int64_t{kOperands};
constexpr int64_t kKeyLengths = kQueryLengths + 1;

std::vector<int64_t> listed(const std::array<int64_t, 4>& values) { return {values.begin(), values.end()}; }

// Writes a shape's pass into a graph.
class Describer {
 public:
  Describer(fe::graph::Graph& graph, const AttentionShape& shape) : graph_(graph), shape_(shape) {
    graph.set_io_data_type(fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  void forward() {
    const auto [out, statistics] =
        graph_.sdpa(input(kQ), input(kK), input(kV), attributes<fe::graph::SDPA_attributes>().set_generate_stats(true));
    describe(kOut, out->set_output(true));
    describe(kStatistics, statistics->set_output(true));
  }

  void backward() {
    // Without the totals, the workspace would be as large as if every slot were full.
    auto bounded = attributes<fe::graph::SDPA_backward_attributes>();
    bounded.set_max_total_seq_len_q(shape_.tokens).set_max_total_seq_len_kv(shape_.tokens);
    const auto [d_q, d_k, d_v] =
        graph_.sdpa_backward(input(kQ), input(kK), input(kV), input(kOut), input(kDOut), input(kStatistics), bounded);
    describe(kDQ, d_q->set_output(true));
    describe(kDK, d_k->set_output(true));
    describe(kDV, d_v->set_output(true));
  }

 private:
  template <class Attributes>
  Attributes attributes() {
    Attributes made;
    made.set_attn_scale(shape_.scale)
        .set_padding_mask(true)
        .set_seq_len_q(integers(kQueryLengths, shape_.slots, fe::DataType_t::INT32))
        .set_seq_len_kv(integers(kKeyLengths, shape_.slots, fe::DataType_t::INT32));
    if (shape_.causal) made.set_diagonal_alignment(fe::DiagonalAlignment_t::TOP_LEFT).set_diagonal_band_right_bound(0);
    if (shape_.window > 0) made.set_diagonal_band_left_bound(static_cast<int>(shape_.window));
    return made;
  }

  Node integers(int64_t id, int64_t count, fe::DataType_t type) {
    return graph_.tensor(fe::graph::Tensor_attributes()
                             .set_name("integers " + std::to_string(id))
                             .set_uid(id)
                             .set_dim({count, 1, 1, 1})
                             .set_stride({1, 1, 1, 1})
                             .set_data_type(type));
  }

  void describe(int operand, fe::graph::Tensor_attributes& tensor) {
    tensor.set_name("operand " + std::to_string(operand))
        .set_uid(kFirstData + operand)
        .set_dim(listed(shape_.dimensions(operand)))
        .set_stride(listed(shape_.strides(operand)))
        .set_data_type(operand == kStatistics ? fe::DataType_t::FLOAT : fe::DataType_t::BFLOAT16)
        .set_ragged_offset(integers(kFirstOffsets + operand, shape_.slots + 1, fe::DataType_t::INT64));
  }

  Node input(int operand) {
    fe::graph::Tensor_attributes tensor;
    describe(operand, tensor);
    return graph_.tensor(tensor);
  }

  fe::graph::Graph& graph_;
  const AttentionShape& shape_;
};

// The frontend reports some failures by its result and others by throwing. This gives the text of either, or nothing.
template <class Call>
std::string failure_of(const Call& call) {
  try {
    fe::error_t result = call();
    return result.is_good() ? "" : "cuDNN failed: " + result.get_message();
  } catch (const std::exception& error) {
    return std::string("cuDNN failed: ") + error.what();
  }
}

// Returns the bytes of its workspace. With no handle, the graph has been told about a GPU instead.
int64_t build(fe::graph::Graph& graph, const AttentionShape& shape, cudnnHandle_t handle) {
  int64_t workspace_bytes = 0;
  const std::string refusal = failure_of([&] {
    Describer describer(graph, shape);
    shape.backward ? describer.backward() : describer.forward();
    const std::vector modes = {fe::HeurMode_t::A};
    const fe::error_t built = handle != nullptr ? graph.build(handle, modes) : graph.build(modes);
    return built.is_good() ? graph.get_workspace_size(workspace_bytes) : built;
  });
  if (refusal.empty()) return workspace_bytes;
  cudaGetLastError();  // or our next launch would take the blame
  throw RunError("", refusal, "try a newer cuDNN");
}

class Graph final : public AttentionGraph {
 public:
  Graph(cudnnHandle_t handle, const std::string& place, const AttentionShape& shape)
      : handle_(handle), place_(place), operands_(shape.operands()), workspace_bytes_(build(graph_, shape, handle)) {}

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const AttentionOperands& operands, void* stream) override {
    for (int i = 0; i < operands_; ++i) {
      addresses_[kFirstData + i] = pointer(operands.data[i]);
      addresses_[kFirstOffsets + i] = pointer(operands.offsets[i]);
    }
    addresses_[kQueryLengths] = addresses_[kKeyLengths] = pointer(operands.lengths);
    const std::string failure = failure_of([&] {
      if (fe::detail::set_stream(handle_, static_cast<cudaStream_t>(stream)) != CUDNN_STATUS_SUCCESS)
        return fe::error_t{fe::error_code_t::HANDLE_ERROR, "it refuses the stream"};
      return graph_.execute(handle_, addresses_, pointer(operands.workspace));
    });
    if (!failure.empty()) throw_library_failure(place_, failure, /*lacked_memory=*/false);
  }

 private:
  cudnnHandle_t handle_;
  const std::string& place_;
  int operands_;
  fe::graph::Graph graph_;
  int64_t workspace_bytes_;
  std::unordered_map<int64_t, void*> addresses_;
};

SharedLibrary load() {
  // The main library only forwards to this one, and ends the process if it finds that missing.
  [[maybe_unused]] const SharedLibrary graphs("libcudnn_graph.so." + std::to_string(CUDNN_MAJOR));
  SharedLibrary library("libcudnn.so." + std::to_string(CUDNN_MAJOR));
  fe::cudnn_dlhandle = library.handle();
  return library;
}

class Handle final : public Cudnn {
 public:
  explicit Handle(std::string place) : place_(std::move(place)) {
    const cudnnStatus_t status = TRIREME_FIND(library_, cudnnCreate)(&handle_);
    if (status == CUDNN_STATUS_SUCCESS) return;
    cudaGetLastError();
    throw RunError("", std::string("cuDNN did not start: ") + TRIREME_FIND(library_, cudnnGetErrorString)(status),
                   "install the cuDNN that was made for this CUDA");
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() override { destroy_(handle_); }

  std::unique_ptr<AttentionGraph> build(const AttentionShape& shape) override {
    return std::make_unique<Graph>(handle_, place_, shape);
  }

  std::string describe_gpu() override {
    fe::DeviceProperties properties;
    std::vector<uint8_t> json;
    const std::string failure = failure_of([&] {
      const fe::error_t built = properties.set_handle(handle_).build();
      return built.is_good() ? properties.serialize(json) : built;
    });
    if (!failure.empty()) throw RunError("", failure, "it needs cuDNN 9.8");
    return {json.begin(), std::find(json.begin(), json.end(), 0)};
  }

 private:
  std::string place_;
  SharedLibrary library_ = load();
  decltype(&cudnnDestroy) destroy_ = TRIREME_FIND(library_, cudnnDestroy);
  cudnnHandle_t handle_ = nullptr;
};

}  // namespace

int cudnn_version() { return static_cast<int>(TRIREME_FIND(load(), cudnnGetVersion)()); }

std::unique_ptr<Cudnn> open_cudnn(const std::string& place) { return std::make_unique<Handle>(place); }

int64_t trireme_dry_run_attention(const AttentionShape* shape, int architecture, const char* gpu) {
  load();
  const auto properties = std::make_shared<fe::DeviceProperties>();
  const std::string failure = failure_of([&] { return properties->deserialize({gpu, gpu + std::strlen(gpu) + 1}); });
  if (!failure.empty()) throw InputError("", failure, "describe the GPU as this cuDNN does");
  fe::graph::Graph graph;
  return build(graph.set_sm_version(architecture).set_device_properties(properties), *shape, nullptr);
}

}  // namespace trireme::cuda

#include "device/cuda/module/runtime_gpu.h"

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/cuda/module/cublas.h"
#include "device/cuda/module/cudnn.h"
#include "device/cuda/module/status.h"
#include "device/op_name.h"

namespace trireme::cuda {
namespace {

cudaStream_t as_stream(Gpu::Stream stream) { return static_cast<cudaStream_t>(stream); }
cudaEvent_t as_event(Gpu::Event event) { return static_cast<cudaEvent_t>(event); }

class RuntimeGpu final : public Gpu {
 public:
  explicit RuntimeGpu(const GpuFacts& facts) : place_(place_of(facts)) {
    check(cudaSetDevice(facts.index), "opening the GPU");
    // A waiting host leaves its core to the data loader and the offloaded optimizer.
    check(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), "opening the GPU");
    cublas_.emplace(place_);
  }
  RuntimeGpu(const RuntimeGpu&) = delete;
  RuntimeGpu& operator=(const RuntimeGpu&) = delete;

  ~RuntimeGpu() override {
    for (cudaStream_t stream : streams_) cudaStreamSynchronize(stream);
    cudnn_.reset();
    cublas_.reset();
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
    for (void* memory : pinned_) cudaFreeHost(memory);
  }

  int64_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    return static_cast<int64_t>(free);
  }

  uintptr_t allocate(int64_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return 0;
    }
    check(status, "allocating memory");
    return reinterpret_cast<uintptr_t>(memory);
  }

  // cudaFree waits for all of the GPU's work.
  void release(uintptr_t address) noexcept override { cudaFree(pointer(address)); }

  void pin(uintptr_t address, int64_t bytes) override {
    const cudaError_t status = cudaHostRegister(pointer(address), bytes, cudaHostRegisterDefault);
    if (status == cudaSuccess) return;
    throw MemoryError(place_,
                      fmt::format("{:.2f} GiB of host memory cannot be pinned: {}",
                                  static_cast<double>(bytes) / (int64_t{1} << 30), explain(status)),
                      "give the job more host memory, or offload less");
  }

  void unpin(uintptr_t address) noexcept override {
    for (cudaStream_t stream : streams_) cudaStreamSynchronize(stream);
    cudaHostUnregister(pointer(address));
  }

  uintptr_t make_pinned_memory(int64_t bytes) override {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault), "allocating pinned host memory");
    return reinterpret_cast<uintptr_t>(pinned_.emplace_back(memory));
  }

  Stream make_stream() override {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    return streams_.emplace_back(stream);
  }

  Event make_event() override { return make_event_with(cudaEventBlockingSync | cudaEventDisableTiming); }
  Event make_timed_event() override { return make_event_with(cudaEventDefault); }

  void record(Event event, Stream stream) override {
    check(cudaEventRecord(as_event(event), as_stream(stream)), "recording an event");
  }
  void wait(Event event, Stream stream) override {
    check(cudaStreamWaitEvent(as_stream(stream), as_event(event), cudaEventWaitDefault), "ordering two streams");
  }
  void synchronize_event(Event event) override { check(cudaEventSynchronize(as_event(event)), "waiting for the GPU"); }
  void synchronize_stream(Stream stream) override {
    check(cudaStreamSynchronize(as_stream(stream)), "waiting for the GPU");
  }

  std::optional<float> milliseconds_between(Event start, Event end) override {
    float milliseconds = 0;
    const cudaError_t status = cudaEventElapsedTime(&milliseconds, as_event(start), as_event(end));
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
      return std::nullopt;
    }
    check(status, "reading the time between two events");
    return milliseconds;
  }

  void copy(uintptr_t to, uintptr_t from, int64_t bytes, Stream stream) override {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(pointer(to), pointer(from), bytes, cudaMemcpyDefault, as_stream(stream)), "starting a copy");
  }

  void fill(uintptr_t address, uint8_t byte, int64_t bytes, Stream stream) override {
    check(cudaMemsetAsync(pointer(address), byte, bytes, as_stream(stream)), "filling memory");
  }

  void launch(const Op& op, const kernels::Queue& queue) override {
    std::visit([&](const auto& typed) { start(typed, name_of(op), queue); }, op);
  }
  void launch(const kernels::SpreadBias& op, const kernels::Queue& queue) override { start(op, "SpreadBias", queue); }
  void launch(const kernels::RaggedLayout& op, const kernels::Queue& queue) override {
    start(op, "RaggedLayout", queue);
  }

  std::unique_ptr<MatmulPlan> plan_matmul(const MatmulShape& shape, uintptr_t bias, int most_candidates) override {
    return cublas_->plan(shape, bias, most_candidates);
  }

  std::unique_ptr<AttentionGraph> build_attention(const AttentionShape& shape) override { return cudnn().build(shape); }
  std::string describe_as_cudnn() override { return cudnn().describe_gpu(); }

 private:
  Cudnn& cudnn() {
    if (!cudnn_) cudnn_ = open_cudnn(place_);
    return *cudnn_;
  }

  void check(cudaError_t status, const char* activity) const {
    if (status != cudaSuccess) throw_failure(status, place_, activity);
  }

  Event make_event_with(unsigned flags) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "making an event");
    return events_.emplace_back(event);
  }

  template <class Typed>
  void start(const Typed& op, std::string_view name, const kernels::Queue& queue) const {
    kernels::launch(op, queue);
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) throw_failure(status, place_, fmt::format("starting the op {}", name));
  }

  std::string place_;
  std::optional<Cublas> cublas_;
  std::unique_ptr<Cudnn> cudnn_;  // from the first graph on
  std::vector<cudaStream_t> streams_;
  std::vector<cudaEvent_t> events_;
  std::vector<void*> pinned_;
};

}  // namespace

std::unique_ptr<Gpu> open_gpu(const GpuFacts& facts) { return std::make_unique<RuntimeGpu>(facts); }

}  // namespace trireme::cuda

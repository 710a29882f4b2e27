#include "device/cuda/cuda_device.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "base/threads.h"
#include "base/wording.h"
#include "device/cuda/attention_shapes.h"
#include "device/cuda/event_stopwatch.h"
#include "device/cuda/gpu.h"
#include "device/cuda/matmuls.h"
#include "device/cuda/packed_attention.h"
#include "device/cuda/peaks.h"
#include "device/cuda/upload_ring.h"
#include "device/nvml/nvml.h"

namespace trireme {
namespace cuda {
namespace {

static_assert(kCudaWorkspaceBytes == kernels::kWorkspaceBytes && kCudaWorkspaceBytes >= MatmulPlan::kWorkspaceBytes);

uintptr_t allocate_or_explain(Gpu& gpu, const GpuFacts& facts, int64_t bytes, const char* remedy) {
  if (const uintptr_t address = gpu.allocate(bytes)) return address;
  const std::string others = Nvml().other_users(facts.pci_bus_id);
  throw MemoryError(place_of(facts),
                    fmt::format("out of GPU memory: {} was wanted, and {} of {} is free{}", format_bytes(bytes),
                                format_bytes(gpu.free_bytes()), format_bytes(facts.memory_bytes),
                                others.empty() ? "" : "; " + others),
                    remedy);
}

// What the compute stream's kernels, cuBLASLt and cuDNN use in turn.
class Workspace {
 public:
  Workspace(Gpu& gpu, const GpuFacts& facts, int64_t size)
      : bytes(size),
        address(allocate_or_explain(gpu, facts, size, "stop the GPU's other processes, or choose another GPU")),
        gpu_(gpu) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { gpu_.release(address); }

  const int64_t bytes;
  const uintptr_t address;

 private:
  Gpu& gpu_;
};

std::string describe(const Versions& versions) {
  return fmt::format("CUDA {} on a driver for {}, cuBLASLt {}, {}", cuda_version_text(versions.runtime),
                     cuda_version_text(versions.driver), library_version_text(versions.cublas),
                     versions.cudnn != 0 ? "cuDNN " + library_version_text(versions.cudnn) : "no cuDNN");
}

class GpuDevice final : public CudaDevice {
 public:
  GpuDevice(const Module& module, const GpuFacts& facts, const CudaOptions& options)
      : facts_(facts),
        versions_(module.versions()),
        gpu_(module.open(facts)),
        streams_{gpu_->make_stream(), gpu_->make_stream(), gpu_->make_stream()},
        workspace_(*gpu_, facts, kCudaWorkspaceBytes),
        deterministic_(options.deterministic),
        uploads_(*gpu_),
        matmuls_(*gpu_, compute_queue(), /*timed=*/!options.deterministic),
        attention_(*gpu_, compute_queue(), {facts.architecture, versions_, options.deterministic}),
        uses_cublas_(!options.without_cublas) {
    // With NaN there, the self-test notices a library that reads what it has not written.
    gpu_->fill(workspace_.address, 0xff, kernels::kWorkspaceBytes, native_stream());
  }

  ~GpuDevice() override {
    // Work in flight may still use the members.
    try {
      synchronize();
    } catch (const Error&) {  // the GPU has failed, and runs nothing more
    }
  }

  DeviceInfo info() const override {
    const Peaks peaks = peaks_of(facts_.name);
    return {
        .description =
            fmt::format("cuda ({}, sm_{}, {})", facts_.name, facts_.architecture, format_bytes(facts_.memory_bytes)),
        .threads = thread_count(),
        .fast_bf16 = true,
        .workspace_bytes = workspace_.bytes,
        .libraries = describe(versions_),
        .memory_bytes = facts_.memory_bytes,
        .free_bytes = gpu_->free_bytes(),
        .peak_bf16_flops = peaks.bf16,
        .peak_fp32_flops = peaks.fp32,
        .attention = attention_.use().why_cudnn_is_off.empty() ? AttentionBackend::kCudnn : AttentionBackend::kOwn,
        .attention_by_cudnn = attention_.use().by_cudnn,
        .attention_by_own_kernels = attention_.use().by_own_kernels,
    };
  }

  const GpuFacts& facts() const override { return facts_; }
  void* native_stream() const override { return streams_[static_cast<size_t>(stream())]; }
  AttentionUse attention_use() const override { return attention_.use(); }
  std::string describe_as_cudnn() override { return gpu_->describe_as_cudnn(); }

  uintptr_t allocate(int64_t bytes) override {
    return allocate_or_explain(*gpu_, facts_, bytes,
                               "stop the GPU's other processes; or lower train.microbatch_tokens, or shard, recompute "
                               "or offload more: `trireme plan` with --device-memory shows what fits");
  }
  void release(uintptr_t address, int64_t /*bytes*/) noexcept override { gpu_->release(address); }
  void pin(uintptr_t address, int64_t bytes) override { gpu_->pin(address, bytes); }
  void unpin(uintptr_t address) noexcept override { gpu_->unpin(address); }

  void upload(const Tensor& to, const void* from) override {
    expect(to.dense(), "an uploaded tensor is dense");
    uploads_.send(to.address, static_cast<const std::byte*>(from), to.bytes(), stream(), native_stream());
  }

  void download(void* to, const Tensor& from) override {
    expect(from.dense(), "a downloaded tensor is dense");
    // A copy to memory that is not pinned would do this waiting by itself, but inside the driver.
    gpu_->synchronize_stream(native_stream());
    gpu_->copy(reinterpret_cast<uintptr_t>(to), from.address, from.bytes(), native_stream());
    gpu_->synchronize_stream(native_stream());
  }

  Event make_event() override {
    events_.push_back(gpu_->make_event());
    return static_cast<Event>(events_.size() - 1);
  }
  void record(Event event) override { gpu_->record(native(event), native_stream()); }
  void wait(Event event) override { gpu_->wait(native(event), native_stream()); }
  void synchronize(Event event) override { gpu_->synchronize_event(native(event)); }
  void synchronize() override {
    for (const Gpu::Stream each : streams_) gpu_->synchronize_stream(each);
  }
  std::unique_ptr<Stopwatch> make_stopwatch() override {
    return std::make_unique<EventStopwatch>(*gpu_, [this] { return native_stream(); });
  }

 private:
  kernels::Queue compute_queue() const {
    const int architecture = facts_.architecture;
    const bool is_for_data_centres = architecture == 80 || (architecture >= 90 && architecture < 110);
    return {.stream = streams_[static_cast<size_t>(Stream::kCompute)],
            .workspace = workspace_.address,
            .most_shared_bytes = is_for_data_centres ? kernels::kMuchSharedBytes : kernels::kLittleSharedBytes,
            .may_reorder_sums = !deterministic_};
  }
  Gpu::Event native(Event event) const { return events_.at(static_cast<size_t>(event)); }

  void launch(const Op& op) override {
    const auto* copy = std::get_if<op::Copy>(&op);
    if (copy != nullptr && (copy->out.place == Place::kHost || copy->in.place == Place::kHost)) return transfer(*copy);
    if (copy != nullptr || std::holds_alternative<op::Zero>(op) || std::holds_alternative<op::Accumulate>(op))
      return gpu_->launch(op, {.stream = native_stream()});

    expect(stream() == Stream::kCompute, "only the compute stream uses the workspace");
    if (const auto* matmul = std::get_if<op::Matmul>(&op); matmul != nullptr && uses_cublas_)
      return matmuls_.run(*matmul);
    if (const auto* forward = std::get_if<op::Attention>(&op)) return attention_.run(*forward);
    if (const auto* backward = std::get_if<op::AttentionBackward>(&op)) return attention_.run(*backward);
    gpu_->launch(op, compute_queue());
  }

  void transfer(const op::Copy& op) {
    expect(op.out.dense() && op.in.dense() && op.out.dtype == op.in.dtype, "a copy with the host is dense and alike");
    gpu_->copy(op.out.address, op.in.address, op.in.bytes(), native_stream());
  }

  GpuFacts facts_;
  Versions versions_;
  std::unique_ptr<Gpu> gpu_;
  std::array<Gpu::Stream, kStreams> streams_;
  std::vector<Gpu::Event> events_;
  Workspace workspace_;
  bool deterministic_;
  UploadRing uploads_;
  Matmuls matmuls_;
  PackedAttention attention_;
  bool uses_cublas_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<CudaDevice> make_cuda_device(const CudaLibrary& library, const CudaOptions& options) {
  const std::vector<cuda::GpuFacts> gpus = library.gpus();
  if (options.gpu < 0 || options.gpu >= std::ssize(gpus)) {
    throw InputError(
        "", fmt::format("there is no GPU {}: this process sees {}", options.gpu, count_of(std::ssize(gpus), "GPU")),
        "start at most one rank for each GPU, and check CUDA_VISIBLE_DEVICES");
  }
  library.require_usable(gpus[options.gpu]);
  return std::make_unique<cuda::GpuDevice>(library.module(), gpus[options.gpu], options);
}

AttentionBackend cuda_attention_backend(int architecture) {
  return cuda::cudnn_suits(architecture) ? AttentionBackend::kCudnn : AttentionBackend::kOwn;
}

}  // namespace trireme

#pragma once

// All that Trireme asks of CUDA. The module behind it is loaded at run time and decides nothing: it turns each call
// into the vendor's, and throws an Error if that fails. So the program links no CUDA, and compiles without it.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "device/cuda/attention_graph.h"
#include "device/cuda/facts.h"
#include "device/cuda/kernels/kernels.h"
#include "device/cuda/matmul_plan.h"

namespace trireme::cuda {

// One GPU, which is the current one of the thread that opened it.
class Gpu {
 public:
  using Stream = void*;  // a cudaStream_t
  using Event = void*;   // a cudaEvent_t

  virtual ~Gpu() = default;

  virtual int64_t free_bytes() const = 0;
  // Returns 0 if there is no room.
  virtual uintptr_t allocate(int64_t bytes) = 0;
  virtual void release(uintptr_t address) noexcept = 0;
  virtual void pin(uintptr_t address, int64_t bytes) = 0;
  virtual void unpin(uintptr_t address) noexcept = 0;

  // These last as long as the Gpu, whose destructor waits for the streams.
  virtual uintptr_t make_pinned_memory(int64_t bytes) = 0;
  virtual Stream make_stream() = 0;
  virtual Event make_event() = 0;
  virtual Event make_timed_event() = 0;

  virtual void record(Event event, Stream stream) = 0;
  virtual void wait(Event event, Stream stream) = 0;
  // The host sleeps while it waits.
  virtual void synchronize_event(Event event) = 0;
  virtual void synchronize_stream(Stream stream) = 0;
  // Nothing, if `end` has not been reached yet.
  virtual std::optional<float> milliseconds_between(Event start, Event end) = 0;

  // Either side may be the host's memory.
  virtual void copy(uintptr_t to, uintptr_t from, int64_t bytes, Stream stream) = 0;
  virtual void fill(uintptr_t address, uint8_t byte, int64_t bytes, Stream stream) = 0;
  // Our own kernels.
  virtual void launch(const Op& op, const kernels::Queue& queue) = 0;
  virtual void launch(const kernels::SpreadBias& op, const kernels::Queue& queue) = 0;
  virtual void launch(const kernels::RaggedLayout& op, const kernels::Queue& queue) = 0;

  // Neither result may outlive the Gpu. `bias` is any address that is aligned as the later ones will be.
  virtual std::unique_ptr<MatmulPlan> plan_matmul(const MatmulShape& shape, uintptr_t bias, int most_candidates) = 0;
  // Takes up to seconds. Throws an Error if cuDNN refuses, after which the GPU is as usable as before.
  virtual std::unique_ptr<AttentionGraph> build_attention(const AttentionShape& shape) = 0;
  // cuDNN's JSON for this GPU's properties, with which graphs can be built where the GPU is not.
  virtual std::string describe_as_cudnn() = 0;
};

// The calls are those of CudaLibrary.
class Module {
 public:
  virtual ~Module() = default;

  virtual Versions versions() const = 0;
  virtual std::vector<GpuFacts> gpus() const = 0;
  virtual void require_usable(const GpuFacts& gpu) const = 0;
  virtual bool can_access_peer(int from, int to) const = 0;
  virtual std::unique_ptr<Gpu> open(const GpuFacts& gpu) const = 0;
};

template <class... Ops>
constexpr uint64_t digest_of_sizes(const std::variant<Ops...>* /*ops*/) {
  uint64_t digest = 0;
  ((digest = digest * 31 + sizeof(Ops)), ...);
  return digest;
}

}  // namespace trireme::cuda

extern "C" {

struct TriremeCuda {
  // Ops cross into the module, so a new op or field makes a new version by itself.
  static constexpr uint64_t kVersion = 3 + (trireme::cuda::digest_of_sizes(static_cast<trireme::Op*>(nullptr)) << 8);

  uint64_t version;
  const trireme::cuda::Module* module;
};

[[gnu::visibility("default")]] const TriremeCuda* trireme_cuda();
}

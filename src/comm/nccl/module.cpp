#include "comm/nccl/module.h"

#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <nccl.h>

#include <cstring>
#include <type_traits>

#include "base/error.h"
#include "device/cuda/module/shared_library.h"
#include "device/cuda/module/status.h"

namespace trireme::nccl {
namespace {

// The first whose errors tell a peer's failure from one's own. All that are built for CUDA 12 are newer.
constexpr int kOldestVersion = NCCL_VERSION(2, 13, 4);

template <class Pointer, class Handle>
Pointer as(Handle handle) {
  return reinterpret_cast<Pointer>(static_cast<uintptr_t>(handle));  // NOLINT(performance-no-int-to-ptr)
}

template <class Handle>
Handle handle_of(void* pointer) {
  return static_cast<Handle>(reinterpret_cast<uintptr_t>(pointer));
}

ncclDataType_t type_of(Element element) {
  switch (element) {
    case Element::kBF16: return ncclBfloat16;
    case Element::kF32: return ncclFloat32;
    case Element::kF64: return ncclFloat64;
    case Element::kByte: break;
  }
  return ncclUint8;
}

void check_cuda(cudaError_t status, const char* activity = "preparing a transfer") {
  if (status != cudaSuccess) cuda::throw_failure(status, "", activity);
}

class Library final : public Api {
 public:
  int version() override { return version_; }
  void use_gpu(int index) override { check_cuda(cudaSetDevice(index)); }

  std::string make_id() override {
    ncclUniqueId id{};
    check_result(get_unique_id_(&id), "ncclGetUniqueId");
    return {id.internal, sizeof id.internal};
  }

  Comm join(const std::string& bytes, int rank, int ranks) override {
    ncclUniqueId id{};
    expect(bytes.size() == sizeof id.internal, "an id arrives whole");
    std::memcpy(id.internal, bytes.data(), bytes.size());
    ncclComm_t comm = nullptr;
    check_result(init_rank_(&comm, ranks, id, rank), "ncclCommInitRank");
    return handle_of<Comm>(comm);
  }

  void launch(Comm comm, Stream stream, std::span<const Call> calls) override {
    check_result(group_start_(), "ncclGroupStart");
    ncclResult_t result = ncclSuccess;
    for (const Call& call : calls) {
      if (result == ncclSuccess) result = enqueue(call, as<ncclComm_t>(comm), as<cudaStream_t>(stream));
    }
    const ncclResult_t launched = group_end_();  // also after a failure, or the next call would join this group
    check_result(result != ncclSuccess ? result : launched, "ncclGroupEnd");
  }

  void check(Comm comm) override {
    ncclResult_t state = ncclSuccess;
    check_result(get_async_error_(as<ncclComm_t>(comm), &state), "ncclCommGetAsyncError");
    constexpr int kInProgress = 7;  // named from 2.14 on
    if (static_cast<int>(state) != kInProgress) check_result(state, "a transfer");
  }

  void leave(Comm comm) noexcept override { destroy_(as<ncclComm_t>(comm)); }
  void abort(Comm comm) noexcept override { abort_(as<ncclComm_t>(comm)); }

  Stream make_stream() override {
    int least = 0;
    int greatest = 0;
    check_cuda(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest));
    return handle_of<Stream>(stream);
  }

  Event make_event() override {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return handle_of<Event>(event);
  }

  uintptr_t allocate(int64_t bytes) override {
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, bytes));
    return handle_of<uintptr_t>(memory);
  }

  void destroy(Stream stream) noexcept override { cudaStreamDestroy(as<cudaStream_t>(stream)); }
  void destroy(Event event) noexcept override { cudaEventDestroy(as<cudaEvent_t>(event)); }
  void release(uintptr_t address) noexcept override { cudaFree(as<void*>(address)); }

  void record(Event event, Stream stream) override {
    check_cuda(cudaEventRecord(as<cudaEvent_t>(event), as<cudaStream_t>(stream)));
  }

  void wait(Stream stream, Event event) override {
    check_cuda(cudaStreamWaitEvent(as<cudaStream_t>(stream), as<cudaEvent_t>(event), 0));
  }

  bool is_reached(Event event) override {
    const cudaError_t state = cudaEventQuery(as<cudaEvent_t>(event));
    if (state != cudaErrorNotReady) check_cuda(state, "running earlier work");
    return state == cudaSuccess;
  }

 private:
  int checked_version() const {
    int version = 0;
    TRIREME_FIND(library_, ncclGetVersion)(&version);
    if (version >= kOldestVersion) return version;
    throw InputError("", fmt::format("NCCL is too old: its version code is {}, and Trireme needs 2.13.4", version),
                     "put a newer libnccl.so.2 first in LD_LIBRARY_PATH");
  }

  ncclResult_t enqueue(const Call& call, ncclComm_t comm, cudaStream_t stream) const {
    using enum TransferKind;
    const auto* from = as<const void*>(call.from);
    auto* to = as<void*>(call.to);
    const ncclDataType_t type = type_of(call.element);
    switch (call.kind) {
      case kAllReduce: return all_reduce_(from, to, call.count, type, ncclSum, comm, stream);
      case kReduceScatter: return reduce_scatter_(from, to, call.count, type, ncclSum, comm, stream);
      case kAllGather: return all_gather_(from, to, call.count, type, comm, stream);
      case kBroadcast: return broadcast_(from, to, call.count, type, call.peer, comm, stream);
      case kSend: return send_(from, call.count, type, call.peer, comm, stream);
      case kReceive: break;
    }
    return receive_(to, call.count, type, call.peer, comm, stream);
  }

  void check_result(ncclResult_t result, const char* what) const {
    if (result == ncclSuccess) return;
    const std::string detail = last_error_(nullptr);  // of the process: NCCL ignores the communicator
    const std::string problem = fmt::format("{} failed: {}{}", what, error_string_(result),
                                            detail.empty() ? "" : "; NCCL last said: " + detail);
    if (result == ncclRemoteError || result == ncclSystemError) {
      throw RunError(
          "NCCL", problem,
          "another rank or the network may have failed; read the other ranks' logs, and run `trireme doctor` "
          "in the same way with NCCL_DEBUG=INFO");
    }
    throw RunError("", problem,
                   "run it again with NCCL_DEBUG=INFO; if NCCL is out of memory, lower train.microbatch_tokens; under "
                   "Slurm, let each task see all the job's GPUs, with --gpus-per-node");
  }

  const cuda::SharedLibrary library_{cuda::variable_or("TRIREME_NCCL_LIBRARY", "libnccl.so.2")};
  const int version_ = checked_version();
  decltype(&ncclGetErrorString) error_string_ = TRIREME_FIND(library_, ncclGetErrorString);
  decltype(&ncclGetLastError) last_error_ = TRIREME_FIND(library_, ncclGetLastError);
  decltype(&ncclGetUniqueId) get_unique_id_ = TRIREME_FIND(library_, ncclGetUniqueId);
  decltype(&ncclCommInitRank) init_rank_ = TRIREME_FIND(library_, ncclCommInitRank);
  decltype(&ncclCommGetAsyncError) get_async_error_ = TRIREME_FIND(library_, ncclCommGetAsyncError);
  decltype(&ncclCommDestroy) destroy_ = TRIREME_FIND(library_, ncclCommDestroy);
  decltype(&ncclCommAbort) abort_ = TRIREME_FIND(library_, ncclCommAbort);
  decltype(&ncclGroupStart) group_start_ = TRIREME_FIND(library_, ncclGroupStart);
  decltype(&ncclGroupEnd) group_end_ = TRIREME_FIND(library_, ncclGroupEnd);
  decltype(&ncclAllReduce) all_reduce_ = TRIREME_FIND(library_, ncclAllReduce);
  decltype(&ncclReduceScatter) reduce_scatter_ = TRIREME_FIND(library_, ncclReduceScatter);
  decltype(&ncclAllGather) all_gather_ = TRIREME_FIND(library_, ncclAllGather);
  decltype(&ncclBroadcast) broadcast_ = TRIREME_FIND(library_, ncclBroadcast);
  decltype(&ncclSend) send_ = TRIREME_FIND(library_, ncclSend);
  decltype(&ncclRecv) receive_ = TRIREME_FIND(library_, ncclRecv);
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Api* trireme_nccl(int version) {
  if (version != Api::kVersion) return nullptr;
  static Library library;
  return &library;
}
static_assert(std::is_same_v<decltype(&trireme_nccl), EntryPoint>);

}  // namespace trireme::nccl

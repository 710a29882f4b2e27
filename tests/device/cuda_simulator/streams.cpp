// The stand-in CUDA runtime's streams, events and errors.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "device/cuda_simulator/lazy_stream.h"
#include "device/cuda_simulator/simulator.h"
#include "device/cuda_simulator/status.h"

namespace simulator = trireme::test::simulator;

struct CUstream_st : simulator::LazyStream {};

struct CUevent_st {
  struct Mark {
    cudaStream_t stream = nullptr;  // null until the event is first recorded
    int64_t position = 0;
    std::shared_ptr<float> time;
  };

  Mark mark() {
    const std::lock_guard lock(mutex);
    return latest;
  }

  bool timed;
  std::mutex mutex;
  Mark latest;
};

namespace trireme::test::simulator {
namespace {

std::atomic<int64_t> pieces_done = 0;
thread_local cudaError_t last_error = cudaSuccess;

struct Streams {
  std::mutex working;
  std::mutex listing;
  std::vector<cudaStream_t> all;
};

// Never destroyed, since a process may exit with its streams still running.
Streams& streams() {
  static auto* const shared = new Streams;
  return *shared;
}

}  // namespace

void enqueue(void* stream, std::function<void()> work, float milliseconds) {
  require(stream != nullptr, "nothing uses the default stream");
  auto* queue = static_cast<cudaStream_t>(stream);
  queue->push([queue, milliseconds, work = std::move(work)] {
    const std::lock_guard lock(streams().working);
    if (fault() != cudaSuccess) return;
    work();
    queue->clock += milliseconds;
    ++pieces_done;
  });
}

int64_t work_done() { return pieces_done; }

int64_t setting(const char* variable, int64_t otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atoll(value) : otherwise;
}

bool refuses(std::string_view what) {
  const char* value = std::getenv("SIMULATED_REFUSAL");
  return value != nullptr && what == value;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the simulated GPU requires that %s\n", rule);
  std::abort();
}

cudaError_t fault() {
  return pieces_done >= setting("SIMULATED_FAULT_AFTER", INT64_MAX) ? cudaErrorIllegalAddress : cudaSuccess;
}

cudaError_t noted(cudaError_t status) { return status == cudaSuccess ? status : last_error = status; }

}  // namespace trireme::test::simulator

using simulator::fault;

cudaError_t cudaGetLastError() {
  const cudaError_t last = std::exchange(simulator::last_error, cudaSuccess);
  return last != cudaSuccess ? last : fault();
}

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "cudaErrorSimulated";
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "an illegal memory access was encountered" : "a simulated failure";
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  if (leastPriority != nullptr) *leastPriority = 0;
  if (greatestPriority != nullptr) *greatestPriority = -5;
  return fault();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  const std::lock_guard lock(simulator::streams().listing);
  *pStream = simulator::streams().all.emplace_back(new CUstream_st);
  return fault();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream->close();
  return fault();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  stream->await(stream->end());
  return fault();
}

cudaError_t cudaDeviceSynchronize() {
  std::unique_lock lock(simulator::streams().listing);
  const std::vector<cudaStream_t> all = simulator::streams().all;
  lock.unlock();
  for (cudaStream_t stream : all) cudaStreamSynchronize(stream);
  return fault();
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (stream == nullptr || fault() != cudaSuccess) return fault();
  const int64_t end = stream->end();
  stream->demand(end);
  return stream->has_reached(end) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  stream->demand(stream->push([fn, userData] { fn(userData); }));
  return fault();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{.timed = (flags & cudaEventDisableTiming) == 0};
  return fault();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return fault();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto time = std::make_shared<float>();
  const std::lock_guard lock(event->mutex);
  event->latest = {stream, stream->push([time, stream] { *time = stream->clock; }), time};
  return fault();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const CUevent_st::Mark mark = event->mark();
  if (mark.stream != nullptr) stream->push([mark] { mark.stream->await(mark.position); });
  return fault();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const CUevent_st::Mark mark = event->mark();
  if (mark.stream != nullptr) mark.stream->await(mark.position);
  return fault();
}

// One who polls sees progress in the end.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  const CUevent_st::Mark mark = event->mark();
  if (mark.stream == nullptr || fault() != cudaSuccess) return fault();
  mark.stream->demand(mark.position);
  return mark.stream->has_reached(mark.position) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const CUevent_st::Mark from = start->mark();
  const CUevent_st::Mark to = end->mark();
  if (!start->timed || !end->timed || from.stream == nullptr || to.stream == nullptr)
    return simulator::noted(cudaErrorInvalidResourceHandle);
  if (!from.stream->has_reached(from.position) || !to.stream->has_reached(to.position))
    return simulator::noted(cudaErrorNotReady);
  *ms = *to.time - *from.time;
  return fault();
}

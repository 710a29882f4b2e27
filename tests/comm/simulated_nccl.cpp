// A stand-in for libnccl.so.2, for the simulated GPU. Its ranks are processes of one host, joined by local sockets.
//
// It is as unhelpful as NCCL may be. Nothing is buffered, bf16 is rounded after each term, and a transfer whose peer
// has gone or has made another call stays on its stream until the communicator is aborted. From the environment:
//   SIMULATED_NCCL              its version code (that of the header)
//   SIMULATED_NCCL_BLOCKS       if 1, the host waits for each call to end
//   SIMULATED_NCCL_MIB          the device memory that a communicator takes at its first call (0)
//   SIMULATED_NCCL_FAULT_AFTER  so many groups on a communicator, its rank 1 has an error in the background

#include <nccl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "device/cuda_simulator/simulator.h"

struct ncclComm {
  int rank;
  std::vector<int> to;    // a socket for each peer; data goes one way on it, and requests the other
  std::vector<int> from;  // likewise
  int64_t groups = 0;
  void* buffers = nullptr;
  std::atomic<ncclResult_t> error = ncclSuccess;
  std::atomic<bool> is_aborted = false;
};

namespace {

using namespace std::chrono_literals;
using trireme::BFloat16;
using trireme::test::simulator::require;
using trireme::test::simulator::setting;
using Work = std::function<void()>;

struct Group {
  ncclComm* comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Work> calls;
};

thread_local Group group;
thread_local int group_depth = 0;

void hang(const ncclComm& comm) {
  while (!comm.is_aborted) std::this_thread::sleep_for(1ms);
}

void move(ncclComm& comm, int socket, void* data, size_t bytes, bool writes) {
  for (size_t done = 0; done < bytes && !comm.is_aborted;) {
    pollfd wanted{socket, static_cast<short>(writes ? POLLOUT : POLLIN), 0};
    if (::poll(&wanted, 1, 10) <= 0) continue;
    char* rest = static_cast<char*>(data) + done;
    const ssize_t moved = writes ? ::send(socket, rest, bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT)
                                 : ::recv(socket, rest, bytes - done, MSG_DONTWAIT);
    if (moved < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (moved <= 0) {
      comm.error = ncclRemoteError;
      return hang(comm);
    }
    done += moved;
  }
}

void send_to(ncclComm& comm, int peer, const void* data, size_t bytes) {
  size_t wanted = 0;
  move(comm, comm.to[peer], &wanted, sizeof wanted, false);
  if (wanted != bytes) return hang(comm);
  move(comm, comm.to[peer], const_cast<void*>(data), bytes, true);
}

void receive_from(ncclComm& comm, int peer, void* data, size_t bytes) {
  move(comm, comm.from[peer], &bytes, sizeof bytes, true);
  move(comm, comm.from[peer], data, bytes, false);
}

// Every rank's bytes, one after another.
std::vector<char> gather(ncclComm& comm, const void* own, size_t bytes) {
  const auto ranks = static_cast<int>(comm.to.size());
  std::vector<char> all(ranks * bytes);
  std::memcpy(&all[comm.rank * bytes], own, bytes);
  for (int sender = 0; sender < ranks; ++sender) {
    if (sender != comm.rank) receive_from(comm, sender, &all[sender * bytes], bytes);
    for (int peer = 0; sender == comm.rank && peer < ranks; ++peer) {
      if (peer != sender) send_to(comm, peer, own, bytes);
    }
  }
  return all;
}

size_t width_of(ncclDataType_t type) {
  require(type == ncclUint8 || type == ncclBfloat16 || type == ncclFloat32 || type == ncclFloat64, "a known type");
  return type == ncclUint8 ? 1 : (type == ncclBfloat16 ? 2 : (type == ncclFloat32 ? 4 : 8));
}

template <class T, class Plus = std::plus<T>>
void fold(std::vector<char>& all, size_t count, Plus plus = {}) {
  auto* values = reinterpret_cast<T*>(all.data());
  for (size_t i = count; i < all.size() / sizeof(T); ++i) values[i % count] = plus(values[i % count], values[i]);
}

// The sum is at the start.
std::vector<char> sum(ncclComm& comm, const void* own, size_t count, ncclDataType_t type) {
  std::vector<char> all = gather(comm, own, count * width_of(type));
  if (type == ncclFloat32) fold<float>(all, count);
  if (type == ncclFloat64) fold<double>(all, count);
  if (type == ncclBfloat16)
    fold<BFloat16>(all, count, [](BFloat16 a, BFloat16 b) { return BFloat16::from(a.to_float() + b.to_float()); });
  return all;
}

void require_device_memory(const void* data, size_t bytes) {
  require(trireme::test::simulator::is_device_memory(reinterpret_cast<uintptr_t>(data), static_cast<int64_t>(bytes)),
          "NCCL's buffers are device memory");
}

ncclResult_t add(ncclComm* comm, cudaStream_t stream, Work call) {
  require(group.calls.empty() || (group.comm == comm && group.stream == stream), "a group has one communicator");
  require(!comm->is_aborted, "a communicator is not used once it is freed");
  const size_t bytes = setting("SIMULATED_NCCL_MIB", 0) << 20;
  if (bytes > 0 && comm->buffers == nullptr && cudaMalloc(&comm->buffers, bytes) != cudaSuccess)
    return ncclUnhandledCudaError;
  require(comm->to.size() == 1 || setting("NCCL_LAUNCH_ORDER_IMPLICIT", 0) == 1,
          "communicators keep one order of launches");
  ncclGroupStart();
  group.comm = comm;
  group.stream = stream;
  group.calls.push_back(std::move(call));
  return ncclGroupEnd();
}

void run_side_by_side(void* erased) {
  const std::unique_ptr<Group> launched(static_cast<Group*>(erased));
  ncclComm& comm = *launched->comm;
  if (++comm.groups == setting("SIMULATED_NCCL_FAULT_AFTER", 0) && comm.rank == 1) {
    comm.error = ncclInternalError;
    return hang(comm);
  }
  std::vector<std::jthread> threads;
  threads.reserve(launched->calls.size());
  for (Work& call : launched->calls) threads.emplace_back(std::move(call));
}

sockaddr_un address_of(const ncclUniqueId& id, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = std::string(id.internal) + std::to_string(rank);
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);  // an abstract name, which leaves no file
  return address;
}

}  // namespace

// The definitions take their linkage from nccl.h.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = static_cast<int>(setting("SIMULATED_NCCL", NCCL_VERSION_CODE));
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "internal error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::snprintf(id->internal, sizeof id->internal, "simulated-nccl-%d-%x-", ::getpid(), std::random_device()());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* result, int ranks, ncclUniqueId id, int rank) {
  auto* comm = *result = new ncclComm{rank, std::vector(ranks, -1), std::vector(ranks, -1)};
  const int listener = ::socket(AF_UNIX, SOCK_STREAM, 0);
  const sockaddr_un own = address_of(id, rank);
  if (::bind(listener, reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0 || ::listen(listener, ranks) != 0)
    return ncclSystemError;
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank) continue;
    const sockaddr_un theirs = address_of(id, peer);
    comm->to[peer] = ::socket(AF_UNIX, SOCK_STREAM, 0);
    while (::connect(comm->to[peer], reinterpret_cast<const sockaddr*>(&theirs), sizeof theirs) != 0)
      std::this_thread::sleep_for(1ms);
    move(*comm, comm->to[peer], &rank, sizeof rank, true);
  }
  for (int others = 1; others < ranks; ++others) {
    const int socket = ::accept(listener, nullptr, nullptr);
    int peer = 0;
    move(*comm, socket, &peer, sizeof peer, false);
    comm->from[peer] = socket;
  }
  ::close(listener);
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  require(!comm->is_aborted, "a communicator is not used once it is freed");
  *error = comm->error;
  return ncclSuccess;
}

// Its memory and sockets stay, for the transfers that are still on its stream.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  cudaDeviceSynchronize();
  require(!comm->is_aborted.exchange(true), "a communicator is freed once");
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  require(!comm->is_aborted.exchange(true), "a communicator is freed once");
  std::fprintf(stderr, "simulated NCCL: rank %d aborted\n", comm->rank);
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--group_depth > 0 || group.calls.empty()) return ncclSuccess;
  cudaStream_t stream = group.stream;
  cudaLaunchHostFunc(stream, run_side_by_side, new Group(std::exchange(group, {})));
  if (setting("SIMULATED_NCCL_BLOCKS", 0) == 1) cudaStreamSynchronize(stream);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  require(op == ncclSum && from == to, "an all-reduce is a sum in place");
  require_device_memory(from, count * width_of(type));
  return add(comm, stream, [=] { std::memcpy(to, sum(*comm, from, count, type).data(), count * width_of(type)); });
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  const size_t bytes = count * width_of(type);
  require(op == ncclSum && to == static_cast<const char*>(from) + comm->rank * bytes,
          "a reduce-scatter is a sum in place");
  require_device_memory(from, comm->to.size() * bytes);
  return add(comm, stream,
             [=] { std::memcpy(to, &sum(*comm, from, count * comm->to.size(), type)[comm->rank * bytes], bytes); });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const size_t bytes = count * width_of(type);
  require(from == static_cast<char*>(to) + comm->rank * bytes, "an all-gather is in place");
  require_device_memory(to, comm->to.size() * bytes);
  return add(comm, stream, [=] { std::memcpy(to, gather(*comm, from, bytes).data(), comm->to.size() * bytes); });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  const size_t bytes = count * width_of(type);
  require(from == to, "a broadcast is in place");
  require_device_memory(to, bytes);
  return add(comm, stream, [=] { std::memcpy(to, &gather(*comm, from, bytes)[root * bytes], bytes); });
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  require_device_memory(from, count * width_of(type));
  return add(comm, stream, [=] { send_to(*comm, peer, from, count * width_of(type)); });
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  require_device_memory(to, count * width_of(type));
  return add(comm, stream, [=] { receive_from(*comm, peer, to, count * width_of(type)); });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

#pragma once

// All that Trireme asks of NCCL, and of the CUDA runtime on its behalf. module.cpp is part of the CUDA module, and is
// the only file that sees their headers.

#include <cstdint>
#include <span>
#include <string>

#include "comm/nccl/calls.h"

namespace trireme::nccl {

// An ncclComm_t, a cudaStream_t and a cudaEvent_t.
enum class Comm : uintptr_t {};
enum class Stream : uintptr_t {};
enum class Event : uintptr_t {};

// A failure is a RunError. Its place is "NCCL" if the cause may well lie with another rank.
class Api {
 public:
  static constexpr int kVersion = 1;

  Api() = default;
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  virtual ~Api() = default;

  // 22105 is 2.21.5.
  virtual int version() = 0;
  // For the calling thread.
  virtual void use_gpu(int index) = 0;

  // One member makes an id, with which all then join. `join` blocks until they have.
  virtual std::string make_id() = 0;
  virtual Comm join(const std::string& id, int rank, int ranks) = 0;
  // As one group. The first use of a connection blocks until the peers have come to theirs.
  virtual void launch(Comm comm, Stream stream, std::span<const Call> calls) = 0;
  // Throws what has gone wrong in the background. From any thread.
  virtual void check(Comm comm) = 0;
  // Each frees the communicator: the first after its work, the second in the midst of it, and from any thread.
  virtual void leave(Comm comm) noexcept = 0;
  virtual void abort(Comm comm) noexcept = 0;

  // Of the highest priority, so that a transfer starts as soon as any multiprocessor is free.
  virtual Stream make_stream() = 0;
  virtual Event make_event() = 0;
  virtual uintptr_t allocate(int64_t bytes) = 0;
  virtual void destroy(Stream stream) noexcept = 0;
  virtual void destroy(Event event) noexcept = 0;
  virtual void release(uintptr_t address) noexcept = 0;

  virtual void record(Event event, Stream stream) = 0;
  virtual void wait(Stream stream, Event event) = 0;
  // From any thread.
  virtual bool is_reached(Event event) = 0;
};

// The module's entry point. It gives null for another `version` than its own, and throws an InputError if the library
// or one of its functions is missing. What it gives lasts as long as the process.
inline constexpr const char* kEntryPoint = "trireme_nccl";
using EntryPoint = Api* (*)(int version);

}  // namespace trireme::nccl

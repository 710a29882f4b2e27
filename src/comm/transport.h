#pragma once

#include <cstdint>

namespace trireme {

// Point-to-point messages between the ranks of a job, as MPI has them. Messages with the same sender, receiver and
// tag arrive in order. One thread calls at a time, though not always the same one.
class Transport {
 public:
  using Handle = uint64_t;

  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual Handle send(const void* data, int bytes, int to, int tag) = 0;
  virtual Handle receive(void* data, int bytes, int from, int tag) = 0;
  // Makes progress. Once it returns true, the handle is spent.
  virtual bool done(Handle handle) = 0;

  // It may wait for the other ranks to finish too, so it is not for a rank that fails alone.
  virtual void finish() {}
};

}  // namespace trireme

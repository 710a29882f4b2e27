#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace trireme {

// A transfer in flight. A default Request is one that has ended.
struct Request {
  void* queue = nullptr;
  int64_t number = 0;
};

// The seam between ranks: one group of them. All work on dense device tensors, in place and asynchronously: a
// transfer starts after the earlier work of the device's current stream, and its tensor is not touched again until
// `wait`. Every rank of the group makes the same collective calls in the same order, and ranks that share several
// groups interleave their calls alike.
class Collectives {
 public:
  Collectives() = default;
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  virtual ~Collectives() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Sums fp32, fp64 or bf16. Every rank gets the same bits. On CPUs, terms are added in the order of the ranks, and
  // bf16 in fp32, rounded once. NCCL chooses its own order, and may round to bf16 after each term.
  [[nodiscard]] virtual Request all_reduce(const Tensor& data) = 0;
  // As all_reduce, but each rank gets only its own `slice_of(data)`; the rest becomes unspecified.
  [[nodiscard]] virtual Request reduce_scatter(const Tensor& data) = 0;

  // These move bytes, of any dtype. For all_gather, each rank has filled its own `slice_of(data)`.
  [[nodiscard]] virtual Request all_gather(const Tensor& data) = 0;
  [[nodiscard]] virtual Request broadcast(const Tensor& data, int root) = 0;
  // Messages from one rank to another arrive in order. A send may not end until its receive has started, and may
  // hold up every later call. A receive may not start until the group's next send, or until it is waited for. So of a
  // send and a receive that must run side by side, the receive is given first.
  [[nodiscard]] virtual Request send(const Tensor& data, int to) = 0;
  [[nodiscard]] virtual Request receive(const Tensor& data, int from) = 0;
  // All ranks call it once, at start-up, if sends and receives are to run side by side. Those go between neighbours
  // in the ring of ranks only.
  virtual void connect_neighbours() {}

  // The current stream's later work sees the transfer done.
  virtual void wait(Request request) = 0;

  // The group of `members`, ranks of this group among which is the caller. All ranks split at once.
  virtual std::unique_ptr<Collectives> split(std::span<const int> members) = 0;

  // Every rank's text, by rank. It blocks and allocates, so it is for start-up and shutdown.
  virtual std::vector<std::string> exchange(std::string_view text) = 0;

  // This rank's equal part of `data`: of its rows, or of its columns if it is one row.
  Tensor slice_of(const Tensor& data) const {
    const int64_t length = data.rows == 1 ? data.cols : data.rows;
    expect(length % size() == 0, "a tensor divides evenly over its group");
    const int64_t each = length / size();
    return data.rows == 1 ? data.col_range(rank() * each, each) : data.row_range(rank() * each, each);
  }
};

}  // namespace trireme

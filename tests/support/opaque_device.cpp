#include "support/opaque_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "device/cpu/cpu_device.h"

namespace trireme::test {
namespace {

void* pointer_to(uintptr_t address) { return Tensor{.address = address}.row(0); }

bool lies_in(const std::map<uintptr_t, int64_t>& regions, const Tensor& tensor) {
  return std::ranges::any_of(regions, [&](const auto& region) {
    return tensor.address >= region.first && tensor.address + tensor.bytes() <= region.first + region.second;
  });
}

}  // namespace

OpaqueDevice::OpaqueDevice(uint64_t seed) : inner_(make_cpu_device()), orders_(seed, "streams") {
  for (int i = 0; i < kStreams; ++i) queues_.add_queue();
}

uintptr_t OpaqueDevice::allocate(int64_t bytes) {
  const uintptr_t address = inner_->allocate(bytes);
  std::memset(pointer_to(address), 0xff, bytes);
  regions_[address] = bytes;
  protect(PROT_NONE);
  return address;
}

void OpaqueDevice::release(uintptr_t address, int64_t bytes) noexcept {
  queues_.abandon();
  regions_.erase(address);
  inner_->release(address, bytes);
}

void OpaqueDevice::protect(int access) const {
  for (const auto& [address, bytes] : regions_) ::mprotect(pointer_to(address), bytes, access);
}

// The ops that the host has a use for too must not be handed its memory.
void OpaqueDevice::check_places(const Op& op) const {
  Tensor written{.place = Place::kDevice};
  if (const auto* zero = std::get_if<op::Zero>(&op)) written = zero->out;
  if (const auto* accumulate = std::get_if<op::Accumulate>(&op)) written = accumulate->sum;
  if (const auto* squares = std::get_if<op::SumSquares>(&op)) written = squares->total;
  if (const auto* adamw = std::get_if<op::AdamW>(&op)) written = adamw->master;
  expect(written.place == Place::kDevice, "a device computes on its own memory");

  const auto* copy = std::get_if<op::Copy>(&op);
  if (copy == nullptr || copy->in.place == copy->out.place) return;
  expect(copy->in.dtype == copy->out.dtype && copy->in.dense() && copy->out.dense(), "only bytes cross to the host");
  expect(lies_in(pinned_, copy->in.place == Place::kHost ? copy->in : copy->out), "copies use pinned host memory");
}

void OpaqueDevice::launch(const Op& op) {
  check_places(op);
  expect(stream() == Stream::kCompute || std::holds_alternative<op::Zero>(op) || std::holds_alternative<op::Copy>(op) ||
             std::holds_alternative<op::Accumulate>(op),
         "a copy stream is given no op that may need workspace");
  queues_.give(queue(), [this, op, index = queue()] {
    inner_->run(op);
    ++ops_done_[index];
    tamper(op);
  });
}

void OpaqueDevice::upload(const Tensor& to, const void* from) {
  const auto* first = static_cast<const std::byte*>(from);
  queues_.give(queue(),
               [this, to, bytes = std::vector(first, first + to.bytes())] { inner_->upload(to, bytes.data()); });
}

void OpaqueDevice::download(void* to, const Tensor& from) {
  queues_.give(queue(), [&] { inner_->download(to, from); });
  run_until({queues_.end_of(queue())});
}

Event OpaqueDevice::make_event() {
  events_.emplace_back();
  return static_cast<Event>(events_.size() - 1);
}

void OpaqueDevice::record(Event event) { events_.at(static_cast<size_t>(event)) = queues_.end_of(queue()); }

void OpaqueDevice::wait(Event event) {
  const Mark mark = events_.at(static_cast<size_t>(event));
  if (!forgets(stream(), static_cast<Stream>(mark.queue))) queues_.give(queue(), nullptr, {mark});
}

void OpaqueDevice::synchronize(Event event) {
  const Mark mark = events_.at(static_cast<size_t>(event));
  if (!forgets(std::nullopt, static_cast<Stream>(mark.queue))) run_until({mark});
}

void OpaqueDevice::synchronize() { run_until(ends_of(0, kStreams)); }

std::vector<OpaqueDevice::Mark> OpaqueDevice::ends_of(int first_queue, int last_queue) const {
  std::vector<Mark> ends;
  for (int index = first_queue; index < last_queue; ++index) ends.push_back(queues_.end_of(index));
  return ends;
}

void OpaqueDevice::run_until(const std::vector<Mark>& marks) {
  const RandomStream draws = orders_.fork(host_waits_++);
  std::vector<int> order(queues_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int index) { return favourite == static_cast<Stream>(index) ? 0 : draws.bits(index) | 1; });

  protect(PROT_READ | PROT_WRITE);
  for (const int index : order) {
    if (std::ranges::all_of(marks, [&](const Mark& mark) { return queues_.reached(mark); })) break;
    queues_.reach(queues_.end_of(index));
  }
  protect(PROT_NONE);
}

}  // namespace trireme::test

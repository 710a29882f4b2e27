#include "support/opaque_device.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "device/cpu/cpu_device.h"

namespace trireme::test {
namespace {

void* pointer_to(uintptr_t address) { return Tensor{.address = address}.row(0); }

class OpaqueCollectives final : public Collectives {
 public:
  OpaqueCollectives(Collectives& inner, Device& device, std::unique_ptr<Collectives> owned = nullptr)
      : owned_(std::move(owned)), inner_(inner), device_(device) {}

  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }

  Request all_reduce(const Tensor& data) override {
    return start(data, [&](const Tensor& t) { return inner_.all_reduce(t); });
  }
  Request reduce_scatter(const Tensor& data) override {
    return start(
        data, [&](const Tensor& t) { return inner_.reduce_scatter(t); }, /*own_slice_only=*/true);
  }
  Request all_gather(const Tensor& data) override {
    return start(data, [&](const Tensor& t) { return inner_.all_gather(t); });
  }
  Request broadcast(const Tensor& data, int root) override {
    return start(data, [&](const Tensor& t) { return inner_.broadcast(t, root); });
  }
  Request send(const Tensor& data, int to) override {
    return start(data, [&](const Tensor& t) { return inner_.send(t, to); });
  }
  Request receive(const Tensor& data, int from) override {
    return start(data, [&](const Tensor& t) { return inner_.receive(t, from); });
  }

  void wait(Request request) override {
    if (request.queue == nullptr) return;
    const Staged& staged = staged_.at(request.number);
    inner_.wait(staged.request);
    device_.upload(staged.result, staged.bytes.data() + (staged.result.address - staged.data.address));
    staged_.erase(request.number);
  }

  std::unique_ptr<Collectives> split(std::span<const int> members) override {
    std::unique_ptr<Collectives> group = inner_.split(members);
    Collectives& inner = *group;
    return std::make_unique<OpaqueCollectives>(inner, device_, std::move(group));
  }
  std::vector<std::string> exchange(std::string_view text) override { return inner_.exchange(text); }

 private:
  struct Staged {
    Tensor data;
    Tensor result;
    std::vector<std::byte> bytes;
    Request request;
  };

  Request start(const Tensor& data, const std::function<Request(const Tensor&)>& call, bool own_slice_only = false) {
    if (size() == 1) return {};
    expect(data.place == Place::kDevice, "a collective is given device memory");
    Staged& staged =
        staged_[++started_] = {data, own_slice_only ? slice_of(data) : data, std::vector<std::byte>(data.bytes())};
    device_.download(staged.bytes.data(), data);
    device_.upload(data, std::vector<uint8_t>(data.bytes(), 0xff).data());
    staged.request = call(host_tensor(staged.bytes.data(), data.dtype, data.rows, data.cols));
    return {this, started_};
  }

  std::map<int64_t, Staged> staged_;
  std::unique_ptr<Collectives> owned_;
  Collectives& inner_;
  Device& device_;
  int64_t started_ = 0;
};

// The ops that the host has a use for too must not be handed its memory.
void check_place(const Op& op) {
  Tensor written{.place = Place::kDevice};
  if (const auto* zero = std::get_if<op::Zero>(&op)) written = zero->out;
  if (const auto* accumulate = std::get_if<op::Accumulate>(&op)) written = accumulate->sum;
  if (const auto* squares = std::get_if<op::SumSquares>(&op)) written = squares->total;
  if (const auto* adamw = std::get_if<op::AdamW>(&op)) written = adamw->master;
  expect(written.place == Place::kDevice, "a device computes on its own memory");
  if (const auto* copy = std::get_if<op::Copy>(&op); copy != nullptr && copy->in.place != copy->out.place) {
    expect(copy->in.dtype == copy->out.dtype && copy->in.dense() && copy->out.dense(), "only bytes cross to the host");
  }
}

}  // namespace

OpaqueDevice::OpaqueDevice() : inner_(make_cpu_device()) {}

uintptr_t OpaqueDevice::allocate(int64_t bytes) {
  const uintptr_t address = inner_->allocate(bytes);
  std::memset(pointer_to(address), 0xff, bytes);
  regions_[address] = bytes;
  protect(PROT_NONE);
  return address;
}

void OpaqueDevice::release(uintptr_t address, int64_t bytes) noexcept {
  queue_.clear();
  regions_.erase(address);
  inner_->release(address, bytes);
}

void OpaqueDevice::protect(int access) const {
  for (const auto& [address, bytes] : regions_) ::mprotect(pointer_to(address), bytes, access);
}

void OpaqueDevice::launch(const Op& op) {
  check_place(op);
  queue_.emplace_back([this, op] {
    inner_->run(op);
    tamper(op);
  });
}

void OpaqueDevice::upload(const Tensor& to, const void* from) {
  const auto* first = static_cast<const std::byte*>(from);
  queue_.emplace_back([this, to, bytes = std::vector(first, first + to.bytes())] { inner_->upload(to, bytes.data()); });
}

void OpaqueDevice::download(void* to, const Tensor& from) {
  queue_.emplace_back([&] { inner_->download(to, from); });
  synchronize();
}

void OpaqueDevice::synchronize() {
  protect(PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(queue_, {})) work();
  protect(PROT_NONE);
}

std::unique_ptr<Collectives> make_opaque_collectives(Collectives& inner, Device& device) {
  return std::make_unique<OpaqueCollectives>(inner, device);
}

}  // namespace trireme::test

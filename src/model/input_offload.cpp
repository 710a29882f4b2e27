#include "model/input_offload.h"

namespace trireme {

InputOffload::InputOffload(Device& device)
    : device_(device),
      computed_(device.make_event()),
      saved_{device.make_event(), device.make_event()},
      loaded_{device.make_event(), device.make_event()} {}

void InputOffload::make_room(int64_t block) { device_.wait(saved_[block % 2]); }

void InputOffload::save(int64_t block, const Tensor& to_host, const Tensor& input) {
  device_.record(computed_);
  const OnStream outward(device_, Stream::kToHost);
  device_.wait(computed_);
  device_.run(op::Copy{to_host, input});
  device_.record(saved_[block % 2]);
}

void InputOffload::prefetch(int64_t block, const Tensor& input, const Tensor& from_host) {
  device_.record(computed_);
  const OnStream inward(device_, Stream::kToDevice);
  device_.wait(computed_);
  device_.wait(saved_[block % 2]);
  device_.run(op::Copy{input, from_host});
  device_.record(loaded_[block % 2]);
}

void InputOffload::wait_for(int64_t block) { device_.wait(loaded_[block % 2]); }

}  // namespace trireme

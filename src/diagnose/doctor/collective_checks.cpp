#include "diagnose/doctor/collective_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/wording.h"
#include "diagnose/doctor/group_memory.h"

namespace trireme {
namespace {

constexpr int64_t kLargeElements = 1 << 18;  // beyond the size at which MPI libraries change protocol

using ValueAt = std::function<int(int64_t index)>;

// Whole numbers below 128, which every dtype holds exactly, in a pattern that shows a misplaced element.
int mark(int rank, int64_t index) { return static_cast<int>((rank * int64_t{37} + index * 11 + index / 127) % 127); }

std::vector<std::byte> encode(DType dtype, int64_t count, const ValueAt& values) {
  std::vector<float> wide(count);
  for (int64_t i = 0; i < count; ++i) wide[i] = static_cast<float>(values(i));
  std::vector<std::byte> bytes(count * size_of(dtype));
  const Tensor tensor = host_tensor(bytes.data(), dtype, 1, count);
  if (dtype == DType::kF64) {
    std::ranges::copy(wide, tensor.on_host<double>().begin());
  } else if (dtype == DType::kI32) {
    std::ranges::transform(wide, tensor.on_host<int32_t>().begin(),
                           [](float value) { return static_cast<int32_t>(value); });
  } else {
    convert_on_host(bytes.data(), dtype, wide.data(), DType::kF32, count);
  }
  return bytes;
}

// Every call once, in one dtype, with `each` elements for each rank.
class Trial {
 public:
  Trial(Collectives& group, Device* gpu, DType dtype, int64_t each, std::vector<std::string>& wrong)
      : group_(group),
        is_on_gpus_(gpu != nullptr),
        each_(each),
        memory_(gpu, 2 * round_up(each * size_ * size_of(dtype), 4096)),
        data_(memory_.arena().take(Use::kCommunication, dtype, 1, each * size_)),
        received_(memory_.arena().take(Use::kCommunication, dtype, 1, each * size_)),
        wrong_(wrong) {}

  void run() {
    move_data();
    if (data_.dtype == DType::kF32 || data_.dtype == DType::kBF16 || data_.dtype == DType::kF64) add_up();
  }

 private:
  const Tensor& filled(const Tensor& tensor, const ValueAt& values) {
    memory_.device().upload(tensor, encode(tensor.dtype, tensor.cols, values).data());
    return tensor;
  }

  void expect_in(const Tensor& tensor, const ValueAt& values, std::string_view call) {
    std::vector<std::byte> got(tensor.bytes());
    memory_.device().download(got.data(), tensor);
    const std::string name = fmt::format("{} in {}", call, name_of(tensor.dtype));
    if (got != encode(tensor.dtype, tensor.cols, values) && std::ranges::count(wrong_, name) == 0)
      wrong_.push_back(name);
  }

  // The sums are exact in fp32, so on CPUs they must be that sum rounded once. NCCL may round after each term, so
  // there only two ranks add to an element, and bf16 holds every sum exactly.
  void add_up() {
    const int64_t period = is_on_gpus_ ? int64_t{127} * size_ : 127;
    const auto term = [&](int rank, int64_t i) {
      return is_on_gpus_ && (rank + i % period) % size_ > 1 ? 0 : mark(rank, i % period);
    };
    std::vector<int> sums(period);
    for (int64_t i = 0; i < period; ++i) {
      for (int rank = 0; rank < size_; ++rank) sums[i] += term(rank, i);
    }
    const ValueAt own = [&](int64_t i) { return term(rank_, i); };
    group_.wait(group_.all_reduce(filled(data_, own)));
    expect_in(
        data_, [&](int64_t i) { return sums[i % period]; }, "all-reduce");
    group_.wait(group_.reduce_scatter(filled(data_, own)));
    expect_in(
        group_.slice_of(data_), [&](int64_t i) { return sums[(rank_ * each_ + i) % period]; }, "reduce-scatter");
  }

  void move_data() {
    const auto of_rank = [](int rank) -> ValueAt { return [rank](int64_t i) { return mark(rank, i); }; };
    group_.wait(group_.all_gather(filled(data_, of_rank(rank_))));
    expect_in(
        data_, [&](int64_t i) { return mark(static_cast<int>(i / each_), i); }, "all-gather");

    group_.wait(group_.broadcast(filled(data_, of_rank(rank_)), size_ - 1));
    expect_in(data_, of_rank(size_ - 1), "broadcast");

    if (size_ == 1) return;
    const int left = (rank_ + size_ - 1) % size_;
    filled(data_, of_rank(rank_));
    const Request receiving = group_.receive(filled(received_, of_rank(rank_)), left);
    group_.wait(group_.send(data_, (rank_ + 1) % size_));
    group_.wait(receiving);
    expect_in(received_, of_rank(left), "send and receive");
  }

  Collectives& group_;
  int rank_ = group_.rank();
  int size_ = group_.size();
  bool is_on_gpus_;
  int64_t each_;
  GroupMemory memory_;
  Tensor data_;
  Tensor received_;
  std::vector<std::string>& wrong_;
};

}  // namespace

Check check_collectives(Collectives& world, Device* gpu) {
  std::vector<std::string> wrong;
  world.connect_neighbours();
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16, DType::kI32, DType::kF64}) {
    Trial(world, gpu, dtype, 3, wrong).run();
    Trial(world, gpu, dtype, divide_up(kLargeElements, world.size()), wrong).run();
  }

  std::vector<int> every_other;
  for (int rank = world.rank() % 2; rank < world.size(); rank += 2) every_other.push_back(rank);
  const std::unique_ptr<Collectives> half = world.split(every_other);
  half->connect_neighbours();
  std::vector<std::string> wrong_in_half;
  Trial(*half, gpu, DType::kF32, 3, wrong_in_half).run();
  if (!wrong_in_half.empty()) wrong.emplace_back("calls in a split group");

  const char* name = gpu != nullptr ? "NCCL" : "collectives";
  if (wrong.empty()) {
    return {name, Check::State::kOk,
            "all-reduce, reduce-scatter, all-gather, broadcast, send, receive and split are exact in every dtype"};
  }
  return {name, Check::State::kFailed, "wrong data from " + list_of(wrong),
          fmt::format("do not train here: try again without these ranks' hosts, and then {}, to tell faulty hardware "
                      "from a faulty transport",
                      gpu != nullptr ? "with NCCL_PROTO=Simple, NCCL_P2P_DISABLE=1 or NCCL_IB_DISABLE=1"
                                     : "over TCP (for Open MPI, `--mca pml ob1 --mca btl self,tcp`)")};
}

}  // namespace trireme

#include "diagnose/doctor/collective_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/wording.h"

namespace trireme {
namespace {

constexpr int64_t kLargeElements = 1 << 18;  // beyond the size at which MPI libraries change protocol

using Values = std::function<int(int64_t index)>;

// Whole numbers below 128, which every dtype holds exactly, in a pattern that shows a misplaced element.
int mark(int rank, int64_t index) { return static_cast<int>((rank * int64_t{37} + index * 11 + index / 127) % 127); }

class Buffer {
 public:
  Buffer(DType dtype, int64_t count, const Values& values) : dtype_(dtype), bytes_(count * size_of(dtype)) {
    std::vector<float> wide(count);
    for (int64_t i = 0; i < count; ++i) wide[i] = static_cast<float>(values(i));
    if (dtype == DType::kF64) {
      std::ranges::copy(wide, tensor().on_host<double>().begin());
    } else if (dtype == DType::kI32) {
      std::ranges::transform(wide, tensor().on_host<int32_t>().begin(),
                             [](float value) { return static_cast<int32_t>(value); });
    } else {
      convert_on_host(bytes_.data(), dtype, wide.data(), DType::kF32, count);
    }
  }

  Tensor tensor() { return host_tensor(bytes_.data(), dtype_, 1, std::ssize(bytes_) / size_of(dtype_)); }

 private:
  DType dtype_;
  std::vector<std::byte> bytes_;
};

bool are_equal(const Tensor& got, const Tensor& wanted) {
  return std::memcmp(got.row(0), wanted.row(0), got.bytes()) == 0;
}

class Trial {
 public:
  explicit Trial(Collectives& group) : group_(group), rank_(group.rank()), size_(group.size()) {}

  void run(DType dtype, int64_t each) {
    move_data(dtype, each);
    if (dtype == DType::kF32 || dtype == DType::kBF16 || dtype == DType::kF64) add_up(dtype, each * size_);
  }

  const std::vector<std::string>& wrong() const { return wrong_; }

 private:
  void note(bool is_right, std::string_view call, DType dtype) {
    const std::string name = fmt::format("{} in {}", call, name_of(dtype));
    if (!is_right && std::ranges::count(wrong_, name) == 0) wrong_.push_back(name);
  }

  // The sums are exact in fp32, so in bf16 they must be that sum rounded once.
  void add_up(DType dtype, int64_t count) {
    constexpr int kPeriod = 127;
    const auto term = [](int rank, int64_t i) { return mark(rank, i % kPeriod); };
    std::vector<int> sums(kPeriod);
    for (int i = 0; i < kPeriod; ++i) {
      for (int rank = 0; rank < size_; ++rank) sums[i] += term(rank, i);
    }
    Buffer wanted(dtype, count, [&](int64_t i) { return sums[i % kPeriod]; });

    Buffer reduced(dtype, count, [&](int64_t i) { return term(rank_, i); });
    Buffer scattered = reduced;
    group_.wait(group_.all_reduce(reduced.tensor()));
    note(are_equal(reduced.tensor(), wanted.tensor()), "all-reduce", dtype);
    group_.wait(group_.reduce_scatter(scattered.tensor()));
    note(are_equal(group_.slice_of(scattered.tensor()), group_.slice_of(wanted.tensor())), "reduce-scatter", dtype);
  }

  void move_data(DType dtype, int64_t each) {
    const int64_t count = each * size_;
    const auto of_rank = [&](int rank) { return Buffer(dtype, count, [&](int64_t i) { return mark(rank, i); }); };
    Buffer own = of_rank(rank_);

    Buffer gathered = own;
    group_.wait(group_.all_gather(gathered.tensor()));
    Buffer whole(dtype, count, [&](int64_t i) { return mark(static_cast<int>(i / each), i); });
    note(are_equal(gathered.tensor(), whole.tensor()), "all-gather", dtype);

    Buffer copy = own;
    group_.wait(group_.broadcast(copy.tensor(), size_ - 1));
    note(are_equal(copy.tensor(), of_rank(size_ - 1).tensor()), "broadcast", dtype);

    if (size_ == 1) return;
    const int left = (rank_ + size_ - 1) % size_;
    Buffer received = own;
    const Request receiving = group_.receive(received.tensor(), left);
    group_.wait(group_.send(own.tensor(), (rank_ + 1) % size_));
    group_.wait(receiving);
    note(are_equal(received.tensor(), of_rank(left).tensor()), "send and receive", dtype);
  }

  Collectives& group_;
  int rank_;
  int size_;
  std::vector<std::string> wrong_;
};

}  // namespace

Check check_collectives(Collectives& world) {
  Trial trial(world);
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16, DType::kI32, DType::kF64}) {
    trial.run(dtype, 3);
    trial.run(dtype, divide_up(kLargeElements, world.size()));
  }
  std::vector<std::string> wrong = trial.wrong();

  std::vector<int> every_other;
  for (int rank = world.rank() % 2; rank < world.size(); rank += 2) every_other.push_back(rank);
  const std::unique_ptr<Collectives> half = world.split(every_other);
  Trial split_trial(*half);
  split_trial.run(DType::kF32, 3);
  if (!split_trial.wrong().empty()) wrong.emplace_back("calls in a split group");

  if (wrong.empty()) {
    return {"collectives", Check::State::kOk,
            "all-reduce, reduce-scatter, all-gather, broadcast, send, receive and split are exact in every dtype"};
  }
  return {"collectives", Check::State::kFailed, "wrong data from " + list_of(wrong),
          "do not train here: try again without these ranks' hosts, and then over TCP (for Open MPI, `--mca pml ob1 "
          "--mca btl "
          "self,tcp`), to tell faulty hardware from a faulty transport"};
}

}  // namespace trireme

#include "parallel/gradient_store.h"

#include <algorithm>
#include <utility>

namespace trireme {

GradientStore::GradientStore(const RankMemory& memory, const Placement& placement, DType dtype)
    : device_(memory.device.device()),
      placement_(placement),
      mesh_(placement.mesh()),
      keeps_whole_(placement.layout().offload == Offload::kNone &&
                   (placement.layout().zero < 2 || mesh_.shape().shards == 1)),
      uses_bays_(!keeps_whole_ || dtype != DType::kF32),
      units_(placement.unit_count()),
      handed_over_(device_.make_event()),
      settled_(device_.make_event()) {
  const bool offloads = placement.layout().offload != Offload::kNone;
  Arena& home = memory.home(placement.layout());
  for (const int unit : placement.trained_units()) {
    Sum& sum = units_[unit];
    if (keeps_whole_) sum.whole = home.take(Use::kGradients, dtype, 1, placement.padded_size(unit));
    sum.shard = keeps_whole_ ? mesh_.shards().slice_of(sum.whole)
                             : home.take(Use::kGradients, dtype, 1, placement.shard_size(unit));
    if (offloads) sum.on_host = device_.make_event();
  }
  if (!uses_bays_ || placement.trained_units().empty()) return;
  take_bays(memory.device);
  if (offloads) staging_.emplace(memory.device, device_, dtype, placement.staging_size());
}

// Where no transfer reads the bays, the table's lies over the other two. It starts behind the ending's gradient, which
// is the only one that is open beside a table's.
void GradientStore::take_bays(Arena& arena) {
  constexpr int64_t kAligned = 64;
  const int64_t block = round_up(placement_.largest(/*table=*/false, /*trains=*/true), kAligned);
  const int64_t table = placement_.largest(/*table=*/true, /*trains=*/true);
  const int64_t ending = ending_unit() >= 0 ? round_up(placement_.padded_size(ending_unit()), kAligned) : 0;
  const int64_t table_start = keeps_whole_ ? ending : 2 * block;
  const Tensor all = arena.take(Use::kCommunication, DType::kF32, 1, std::max(2 * block, table_start + table));
  bays_ = {Bay{all.col_range(0, block), device_.make_event()}, Bay{all.col_range(block, block), device_.make_event()},
           Bay{all.col_range(table_start, table), device_.make_event()}};
}

int GradientStore::ending_unit() const { return placement_.table().layer(placement_.table().ending()).trained_unit; }

void GradientStore::begin(int64_t microbatches, const RandomStream& dither) {
  microbatches_ = microbatches;
  dither_ = dither;
  for (const int unit : placement_.trained_units()) units_[unit].handed_over = 0;
}

Tensor GradientStore::open(int unit) {
  // Sums are cleared at their first use, which leaves them in the cache for it.
  Sum& sum = units_[unit];
  if (sum.handed_over == 0 && !staging_) device_.run(op::Zero{keeps_whole_ ? sum.whole : sum.shard});
  if (!uses_bays_) return sum.whole;

  const bool table = placement_.table()[unit].is_table;
  if (!table) turn_ = keeps_whole_ && unit == ending_unit() ? 0 : 1 - turn_;
  const Bay& bay = bays_[table ? 2 : turn_];
  if (leaving_.bay.buffer.address == bay.buffer.address) settle();
  sum.open_bay = {bay.buffer.col_range(0, placement_.padded_size(unit)), bay.emptied};
  for (const Bay& other : bays_) {
    const bool overlaps = keeps_whole_ && table != (&other == &bays_.back());
    if (&other == &bay || overlaps) device_.wait(other.emptied);
  }
  device_.run(op::Zero{sum.open_bay.buffer});
  return sum.open_bay.buffer;
}

void GradientStore::hand_over(int unit) {
  settle();
  Sum& sum = units_[unit];
  ++sum.handed_over;
  if (!uses_bays_ && !complete(unit)) return;
  device_.record(handed_over_);
  // From the compute stream, so that it need not wait for earlier units to reach the host.
  if (!keeps_whole_) leaving_ = {unit, sum.open_bay, mesh_.shards().reduce_scatter(sum.open_bay.buffer)};

  const OnStream aside(device_, Stream::kToHost);
  device_.wait(handed_over_);
  if (!keeps_whole_) return;
  if (uses_bays_) {
    const int64_t size = sum.shard.cols;
    for (int64_t first = 0; first < sum.whole.cols; first += size)
      add(unit, first, sum.whole.col_range(first, size), sum.open_bay.buffer);
    device_.record(sum.open_bay.emptied);
  }
  if (complete(unit)) leaving_ = {unit, {}, mesh_.shards().reduce_scatter(sum.whole)};
}

// One unit late, because on a CPU it is the host that waits. A stream starts on it as soon as it can.
void GradientStore::settle() {
  const Leaving left = std::exchange(leaving_, {});
  if (left.unit < 0) return;
  Sum& sum = units_[left.unit];
  const OnStream aside(device_, Stream::kToHost);
  mesh_.shards().wait(left.across_shards);
  if (left.bay.buffer) {
    if (staging_) {
      add_on_host(left.unit, left.bay.buffer);
    } else {
      add(left.unit, mesh_.here().shard * sum.shard.cols, sum.shard, left.bay.buffer);
    }
    device_.record(left.bay.emptied);
  }
  if (complete(left.unit) && !staging_) sum.across_replicas = mesh_.replicas().all_reduce(sum.shard);
}

// Adds to `sum` what the bay holds from element `first` on. That stretch lies within one shard.
void GradientStore::add(int unit, int64_t first, const Tensor& sum, const Tensor& bay) {
  const int64_t shard_size = placement_.shard_size(unit);
  const auto shard = static_cast<int>(first / shard_size);
  const int64_t start = first % shard_size;
  const Tensor values = bay.col_range(shard * shard_size, shard_size);
  for (const Parameter& parameter : placement_.table()[unit].parameters) {
    const Piece whole = placement_.piece(unit, parameter, mesh_.here().tensor, shard);
    const int64_t begin = std::max(whole.offset, start);
    const int64_t end = std::min(whole.offset + whole.size, start + sum.cols);
    if (begin >= end) continue;
    const Piece piece = whole.part(begin - whole.offset, end - begin);
    const auto key = static_cast<uint32_t>(dither_.fork(parameter.name).bits(units_[unit].handed_over));
    device_.run(op::Accumulate{sum.col_range(begin - start, piece.size), piece.of(values), {key, piece.window}});
  }
}

// The sum so far comes to the device to be added to, since the host could add only by waiting for each chunk. The
// link carries both directions at once.
void GradientStore::add_on_host(int unit, const Tensor& bay) {
  const Sum& sum = units_[unit];
  for (int64_t done = 0; done < sum.shard.cols; done += staging_->size()) {
    const Tensor on_host = sum.shard.col_range(done, std::min(staging_->size(), sum.shard.cols - done));
    const Staging::Buffer chunk = staging_->next(on_host.cols);
    if (sum.handed_over == 1) {
      device_.run(op::Zero{chunk.values});
    } else {
      {
        const OnStream inward(device_, Stream::kToDevice);
        if (done == 0) device_.wait(sum.on_host);
        device_.wait(chunk.emptied);
        device_.run(op::Copy{chunk.values, on_host});
        device_.record(chunk.filled);
      }
      device_.wait(chunk.filled);
    }
    add(unit, mesh_.here().shard * sum.shard.cols + done, chunk.values, bay);
    if (complete(unit)) mesh_.replicas().wait(mesh_.replicas().all_reduce(chunk.values));
    device_.run(op::Copy{on_host, chunk.values});
    device_.record(chunk.emptied);
  }
  device_.record(sum.on_host);
}

// Collectives work on device memory, so what is offloaded makes the trip there and back.
void GradientStore::sum_now(Collectives& group, const Tensor& part) {
  if (group.size() == 1 || part.cols == 0) return;
  if (!staging_) return group.wait(group.all_reduce(part));
  for (int64_t done = 0; done < part.cols; done += staging_->size()) {
    const Tensor on_host = part.col_range(done, std::min(staging_->size(), part.cols - done));
    const Tensor on_device = staging_->next(on_host.cols).values;
    device_.run(op::Copy{on_device, on_host});
    group.wait(group.all_reduce(on_device));
    device_.run(op::Copy{on_host, on_device});
  }
}

void GradientStore::finish() {
  settle();
  {
    const OnStream aside(device_, Stream::kToHost);
    device_.record(settled_);
  }
  device_.wait(settled_);
  for (const int unit : placement_.trained_units()) {
    Sum& sum = units_[unit];
    expect(complete(unit), "every microbatch handed over every unit");
    mesh_.replicas().wait(std::exchange(sum.across_replicas, {}));

    // What every tensor-parallel rank holds whole has met only that rank's tokens.
    const int64_t whole_part = placement_.table()[unit].whole_size - mesh_.here().shard * sum.shard.cols;
    sum_now(mesh_.tensor(), sum.shard.col_range(0, std::clamp<int64_t>(whole_part, 0, sum.shard.cols)));
  }
  // Last, because the first stage is the last to get here.
  if (const int first = placement_.units().front(); units_[first].shard && placement_.tied_across_stages(first)) {
    sum_now(mesh_.pipeline_ends(), units_[first].shard);
  }
  if (staging_) device_.synchronize();
}

}  // namespace trireme

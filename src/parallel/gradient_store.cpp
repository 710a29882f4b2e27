#include "parallel/gradient_store.h"

#include <algorithm>
#include <utility>

namespace trireme {

GradientStore::GradientStore(const RankMemory& memory, const Placement& placement, DType dtype)
    : device_(memory.device.device()),
      home_(memory.home(placement.layout()).device()),
      placement_(placement),
      mesh_(placement.mesh()),
      keeps_whole_(placement.layout().offload == Offload::kNone &&
                   (placement.layout().zero < 2 || mesh_.shape().shards == 1)),
      uses_bays_(!keeps_whole_ || dtype != DType::kF32),
      units_(placement.unit_count()) {
  Arena& home = memory.home(placement.layout());
  for (const int unit : placement.trained_units()) {
    Sum& sum = units_[unit];
    if (keeps_whole_) sum.whole = home.take(Use::kGradients, dtype, 1, placement.padded_size(unit));
    sum.shard = keeps_whole_ ? mesh_.shards().slice_of(sum.whole)
                             : home.take(Use::kGradients, dtype, 1, placement.shard_size(unit));
  }
  if (!uses_bays_ || placement.trained_units().empty()) return;
  for (Tensor& bay : bays_) {
    const int64_t size = placement.largest(/*table=*/&bay == &bays_.back(), /*trains=*/true);
    if (size > 0) bay = memory.device.take(Use::kCommunication, DType::kF32, 1, size);
  }
  if (placement.layout().offload != Offload::kNone)
    staging_ = home.take(Use::kCommunication, DType::kF32, 1, placement.staging_size());
}

void GradientStore::begin(int64_t microbatches, const RandomStream& dither) {
  microbatches_ = microbatches;
  dither_ = dither;
  for (const int unit : placement_.trained_units()) units_[unit].handed_over = 0;
}

Tensor GradientStore::open(int unit) {
  // Sums are cleared at their first use, which leaves them in the cache for it.
  Sum& sum = units_[unit];
  if (sum.handed_over == 0) home_.run(op::Zero{keeps_whole_ ? sum.whole : sum.shard});
  if (!uses_bays_) return sum.whole;

  const bool table = placement_.table()[unit].is_table;
  const Tensor& bay = table ? bays_[2] : bays_[leaving_.bay.address == bays_[0].address ? 1 : 0];
  if (leaving_.bay.address == bay.address) settle();
  sum.open_bay = bay.col_range(0, placement_.padded_size(unit));
  device_.run(op::Zero{sum.open_bay});
  return sum.open_bay;
}

void GradientStore::hand_over(int unit) {
  settle();
  Sum& sum = units_[unit];
  ++sum.handed_over;
  if (!keeps_whole_) {
    leaving_ = {unit, sum.open_bay, mesh_.shards().reduce_scatter(sum.open_bay)};
    return;
  }
  for (int shard = 0; uses_bays_ && shard < mesh_.shape().shards; ++shard) {
    const int64_t size = sum.shard.cols;
    add(unit, shard, sum.whole.col_range(shard * size, size), sum.open_bay.col_range(shard * size, size));
  }
  if (complete(unit)) leaving_ = {unit, {}, mesh_.shards().reduce_scatter(sum.whole)};
}

void GradientStore::settle() {
  const Leaving left = std::exchange(leaving_, {});
  if (left.unit < 0) return;
  Sum& sum = units_[left.unit];
  mesh_.shards().wait(left.across_shards);
  if (left.bay) add(left.unit, mesh_.here().shard, sum.shard, mesh_.shards().slice_of(left.bay));
  if (complete(left.unit) && !staging_) sum.across_replicas = mesh_.replicas().all_reduce(sum.shard);
}

// Adds one shard's `values`, on the device, to its `sum`.
void GradientStore::add(int unit, int shard, const Tensor& sum, const Tensor& values) {
  for (const Parameter& parameter : placement_.table()[unit].parameters) {
    const Piece whole = placement_.piece(unit, parameter, mesh_.here().tensor, shard);
    const auto key = static_cast<uint32_t>(dither_.fork(parameter.name).bits(units_[unit].handed_over));
    const int64_t most = staging_ ? staging_.cols : whole.size;
    for (int64_t done = 0; done < whole.size; done += most) {
      const Piece piece = whole.part(done, std::min(most, whole.size - done));
      Tensor in = piece.of(values);
      if (staging_) {
        device_.run(op::Copy{staging_.col_range(0, piece.size), in});
        device_.synchronize();
        in = staging_.col_range(0, piece.size);
      }
      home_.run(op::Accumulate{piece.of(sum), in, {key, piece.window}});
    }
  }
}

// Collectives work on device memory, so what is offloaded makes the trip through a bay.
void GradientStore::sum_now(Collectives& group, const Tensor& part) {
  if (group.size() == 1 || part.cols == 0) return;
  if (!staging_) return group.wait(group.all_reduce(part));
  const Tensor& bay = bays_[0] ? bays_[0] : bays_[2];
  const int64_t most = bay.cols;
  for (int64_t done = 0; done < part.cols; done += most) {
    const Tensor on_host = part.col_range(done, std::min(most, part.cols - done));
    Tensor on_device = bay.col_range(0, on_host.cols);
    on_device.dtype = on_host.dtype;
    device_.run(op::Copy{on_device, on_host});
    group.wait(group.all_reduce(on_device));
    device_.run(op::Copy{on_host, on_device});
  }
  device_.synchronize();
}

void GradientStore::finish() {
  settle();
  for (const int unit : placement_.trained_units()) {
    Sum& sum = units_[unit];
    expect(complete(unit), "every microbatch handed over every unit");
    mesh_.replicas().wait(std::exchange(sum.across_replicas, {}));
    if (staging_) sum_now(mesh_.replicas(), sum.shard);

    // What every tensor-parallel rank holds whole has met only that rank's tokens.
    const int64_t whole_part = placement_.table()[unit].whole_size - mesh_.here().shard * sum.shard.cols;
    sum_now(mesh_.tensor(), sum.shard.col_range(0, std::clamp<int64_t>(whole_part, 0, sum.shard.cols)));
  }
  // Last, because the first stage is the last to get here.
  if (const int first = placement_.units().front(); units_[first].shard && placement_.tied_across_stages(first)) {
    sum_now(mesh_.pipeline_ends(), units_[first].shard);
  }
}

}  // namespace trireme

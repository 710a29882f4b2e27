#include "parallel/weight_store.h"

#include <utility>

namespace trireme {

WeightStore::WeightStore(const RankMemory& memory, const Placement& placement, const UnitGroup& group, DType dtype)
    : device_(memory.device.device()),
      placement_(placement),
      group_(group),
      ranks_(group.mesh.shards()),
      resident_(placement.layout().offload != Offload::kAll && (placement.layout().zero < 3 || ranks_.size() == 1)),
      units_(placement.unit_count()),
      computed_(device_.make_event()) {
  Arena& shards = placement.layout().offload == Offload::kAll ? memory.host : memory.device;
  for (const int unit : group.units) {
    Stored& stored = units_[unit];
    stored.written = device_.make_event();
    const DType own = placement.table()[unit].dtype(dtype);
    if (resident_) stored.whole = memory.device.take(Use::kWeights, own, 1, placement.padded_size(unit));
    stored.shard =
        resident_ ? ranks_.slice_of(stored.whole) : shards.take(Use::kWeights, own, 1, placement.shard_size(unit));
  }
  if (resident_) return;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    int64_t size = 0;
    for (const int unit : group.units) {
      const Unit& layout = placement.table()[unit];
      if (layout.is_table != (i % 3 == 2) || layout.trains != (i < 3)) continue;
      size = std::max(size, placement.padded_size(unit) * size_of(layout.dtype(dtype)) / size_of(dtype));
    }
    if (size > 0) buffers_[i].memory = memory.device.take(Use::kCommunication, dtype, 1, size);
  }
}

Tensor WeightStore::whole_in(const GatherBuffer& buffer) const {
  return flat_as(buffer.memory, units_[buffer.unit].shard.dtype, placement_.padded_size(buffer.unit));
}

// The buffer that has the unit or is now getting it; none if all that it could use are held.
WeightStore::GatherBuffer* WeightStore::fetch(int unit) {
  const Unit& layout = placement_.table()[unit];
  const std::span<GatherBuffer> three = std::span<GatherBuffer>(buffers_).subspan(layout.trains ? 0 : 3, 3);
  GatherBuffer* oldest = nullptr;
  for (GatherBuffer& slot : layout.is_table ? three.last(1) : three.first(2)) {
    if (slot.unit == unit) return &slot;
    if (!slot.held && (oldest == nullptr || slot.last_use < oldest->last_use)) oldest = &slot;
  }
  if (oldest == nullptr) return nullptr;

  if (oldest->unit >= 0) finish_arrival(oldest->unit);
  *oldest = {oldest->memory, unit, false, ++uses_};
  const Tensor whole = whole_in(*oldest);
  // The work given so far is all that reads the buffer or writes the shard.
  device_.record(computed_);
  const OnStream inward(device_, Stream::kToDevice);
  device_.wait(computed_);
  device_.run(op::Copy{ranks_.slice_of(whole), units_[unit].shard});
  start_arrival(unit, whole);
  return oldest;
}

void WeightStore::start_arrival(int unit, const Tensor& whole) {
  Stored& stored = units_[unit];
  device_.record(stored.written);
  stored.arriving = ranks_.all_gather(whole);
}

void WeightStore::finish_arrival(int unit) {
  Stored& stored = units_[unit];
  if (!stored.arriving) return;
  device_.wait(stored.written);
  ranks_.wait(*std::exchange(stored.arriving, std::nullopt));
}

void WeightStore::prefetch(int unit) {
  if (!resident_) fetch(unit);
}

Tensor WeightStore::acquire(int unit) {
  Tensor whole = units_[unit].whole;
  if (!resident_) {
    GatherBuffer* slot = fetch(unit);
    expect(slot != nullptr, "no more units are held than there are buffers");
    *slot = {slot->memory, unit, true, ++uses_};
    whole = whole_in(*slot);
  }
  finish_arrival(unit);
  return whole;
}

void WeightStore::release(int unit) {
  for (GatherBuffer& slot : buffers_) {
    if (slot.unit == unit) slot.held = false;
  }
}

void WeightStore::wait_for_gathers() {
  for (const int unit : group_.units) finish_arrival(unit);
  for (GatherBuffer& slot : buffers_) slot = {slot.memory};
}

void WeightStore::all_gather(int unit) {
  if (resident_) start_arrival(unit, units_[unit].whole);
}

}  // namespace trireme

#include "parallel/weight_store.h"

#include <utility>

namespace trireme {

WeightStore::WeightStore(const RankMemory& memory, const Placement& placement, DType dtype)
    : device_(memory.device.device()),
      placement_(placement),
      group_(placement.mesh().shards()),
      resident_(placement.layout().offload != Offload::kAll && (placement.layout().zero < 3 || group_.size() == 1)),
      units_(placement.unit_count()),
      computed_(device_.make_event()) {
  Arena& shards = placement.layout().offload == Offload::kAll ? memory.host : memory.device;
  for (const int unit : placement.units()) {
    Stored& stored = units_[unit];
    stored.written = device_.make_event();
    if (resident_) stored.whole = memory.device.take(Use::kWeights, dtype, 1, placement.padded_size(unit));
    stored.shard =
        resident_ ? group_.slice_of(stored.whole) : shards.take(Use::kWeights, dtype, 1, placement.shard_size(unit));
  }
  if (resident_) return;
  for (size_t i = 0; i < bays_.size(); ++i) {
    const int64_t size = placement.largest(/*table=*/i % 3 == 2, /*trains=*/i < 3);
    if (size > 0) bays_[i].buffer = memory.device.take(Use::kCommunication, dtype, 1, size);
  }
}

// The bay that has the unit or is now getting it; none if all that it could use are held.
WeightStore::Bay* WeightStore::fetch(int unit) {
  const Unit& layout = placement_.table()[unit];
  const std::span<Bay> three = std::span<Bay>(bays_).subspan(layout.trains ? 0 : 3, 3);
  Bay* oldest = nullptr;
  for (Bay& bay : layout.is_table ? three.last(1) : three.first(2)) {
    if (bay.unit == unit) return &bay;
    if (!bay.held && (oldest == nullptr || bay.last_use < oldest->last_use)) oldest = &bay;
  }
  if (oldest == nullptr) return nullptr;

  if (oldest->unit >= 0) finish_arrival(oldest->unit);
  *oldest = {oldest->buffer, unit, false, ++uses_};
  const Tensor whole = oldest->buffer.col_range(0, placement_.padded_size(unit));
  // The work given so far is all that reads the bay or writes the shard.
  device_.record(computed_);
  const OnStream inward(device_, Stream::kToDevice);
  device_.wait(computed_);
  device_.run(op::Copy{group_.slice_of(whole), units_[unit].shard});
  start_arrival(unit, whole);
  return oldest;
}

void WeightStore::start_arrival(int unit, const Tensor& whole) {
  Stored& stored = units_[unit];
  device_.record(stored.written);
  stored.arriving = group_.all_gather(whole);
}

void WeightStore::finish_arrival(int unit) {
  Stored& stored = units_[unit];
  if (!stored.arriving) return;
  device_.wait(stored.written);
  group_.wait(*std::exchange(stored.arriving, std::nullopt));
}

void WeightStore::prefetch(int unit) {
  if (!resident_) fetch(unit);
}

Tensor WeightStore::acquire(int unit) {
  Tensor whole = units_[unit].whole;
  if (!resident_) {
    Bay* bay = fetch(unit);
    expect(bay != nullptr, "no more units are held than there are bays");
    *bay = {bay->buffer, unit, true, ++uses_};
    whole = bay->buffer;
  }
  finish_arrival(unit);
  return whole;
}

void WeightStore::release(int unit) {
  for (Bay& bay : bays_) {
    if (bay.unit == unit) bay.held = false;
  }
}

void WeightStore::retract() {
  for (const int unit : placement_.units()) finish_arrival(unit);
  for (Bay& bay : bays_) bay = {bay.buffer};
}

void WeightStore::publish(int unit) {
  if (resident_) start_arrival(unit, units_[unit].whole);
}

}  // namespace trireme

#include "parallel/weight_store.h"

#include <utility>

namespace trireme {

WeightStore::WeightStore(const RankMemory& memory, const Placement& placement, const UnitGroup& group, DType dtype)
    : device_(memory.device.device()),
      placement_(placement),
      group_(group),
      ranks_(group.mesh.shards()),
      units_(placement.unit_count()),
      expander_(memory.device, placement.table(), group, dtype),
      computed_(device_.make_event()) {
  const Layout& layout = placement.layout();
  const ParameterTable& table = placement.table();
  const auto is_frozen_table = [&](int unit) { return table[unit].is_table && !table[unit].trains; };
  const bool offloads_tables = layout.offloads_tables && std::ranges::count_if(group.units, is_frozen_table) > 1;
  for (const int unit : group.units) {
    Stored& stored = units_[unit];
    stored.written = device_.make_event();
    const DType own = table[unit].dtype(dtype);
    const bool is_on_host = layout.offload == Offload::kAll || (offloads_tables && is_frozen_table(unit));
    if (!is_on_host && (layout.zero < 3 || ranks_.size() == 1)) {
      stored.whole = memory.device.take(Use::kWeights, own, 1, placement.padded_size(unit));
      stored.shard = ranks_.slice_of(stored.whole);
      continue;
    }
    stored.shard = (is_on_host ? memory.host : memory.device).take(Use::kWeights, own, 1, placement.shard_size(unit));
    for (GatherBuffer& buffer : buffers_for(unit))
      buffer.memory.cols = std::max(buffer.memory.cols, placement.padded_size(unit) * size_of(own) / size_of(dtype));
  }
  for (GatherBuffer& buffer : buffers_) {
    if (buffer.memory.cols > 0) buffer.memory = memory.device.take(Use::kCommunication, dtype, 1, buffer.memory.cols);
  }
}

std::span<WeightStore::GatherBuffer> WeightStore::buffers_for(int unit) {
  const Unit& layout = placement_.table()[unit];
  const size_t first = layout.trains ? 0 : (layout.is_packed() ? 6 : 3);
  return std::span<GatherBuffer>(buffers_).subspan(layout.is_table ? first + 2 : first, layout.is_table ? 1 : 2);
}

Tensor WeightStore::whole_in(const GatherBuffer& buffer) const {
  return flat_as(buffer.memory, units_[buffer.unit].shard.dtype, placement_.padded_size(buffer.unit));
}

// The buffer that has the unit or is now getting it; none if all that it could use are held.
WeightStore::GatherBuffer* WeightStore::fetch(int unit) {
  GatherBuffer* oldest = nullptr;
  for (GatherBuffer& slot : buffers_for(unit)) {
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
  if (!units_[unit].whole) fetch(unit);
}

Tensor WeightStore::acquire(int unit) {
  Tensor whole = units_[unit].whole;
  if (!whole) {
    GatherBuffer* slot = fetch(unit);
    expect(slot != nullptr, "no more units are held than there are buffers");
    *slot = {slot->memory, unit, true, ++uses_};
    whole = whole_in(*slot);
  }
  finish_arrival(unit);
  const Unit& layout = placement_.table()[unit];
  return layout.is_packed() ? expander_.expand(layout, whole) : whole;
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
  if (units_[unit].whole) start_arrival(unit, units_[unit].whole);
}

}  // namespace trireme

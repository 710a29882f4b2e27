#include "parallel/gradient_store.h"

#include <algorithm>
#include <utility>

namespace trireme {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  return a.address < b.address + b.bytes() && b.address < a.address + a.bytes();
}

// As a KV head is, when there are more tensor-parallel ranks than KV heads.
bool is_shared_by_some(const Parameter& parameter) {
  return parameter.trains && parameter.split != Split::kWhole && parameter.copies > 1;
}

}  // namespace

GradientStore::GradientStore(const RankMemory& memory, const Placement& placement, const UnitGroup& group,
                             const StateDTypes& dtypes, bool chunks_head)
    : device_(memory.device.device()),
      placement_(placement),
      trained_units_(group.trained_units),
      mesh_(group.mesh),
      keeps_whole_(placement.layout().offload == Offload::kNone &&
                   (placement.layout().zero < 2 || mesh_.shape().shards == 1)),
      uses_buckets_(!keeps_whole_ || dtypes.gradient != DType::kF32),
      narrow_buckets_(dtypes.gradient == DType::kBF16 && dtypes.compute == DType::kBF16),
      chunks_head_(chunks_head),
      units_(placement.unit_count()),
      computed_(device_.make_event()),
      all_reduced_(device_.make_event()) {
  const DType dtype = dtypes.gradient;
  const bool offloads = placement.layout().offload != Offload::kNone;
  Arena& home = memory.home(placement.layout());
  for (const int unit : trained_units_) {
    Sum& sum = units_[unit];
    if (keeps_whole_) sum.whole = home.take(Use::kGradients, dtype, 1, placement.padded_size(unit));
    sum.shard = keeps_whole_ ? mesh_.shards().slice_of(sum.whole)
                             : home.take(Use::kGradients, dtype, 1, placement.shard_size(unit));
    if (offloads) sum.on_host = device_.make_event();
  }
  int64_t largest_shared = 0;
  for (const int unit : trained_units_) {
    for (const Piece& piece : placement.pieces(unit)) {
      if (is_shared_by_some(*piece.parameter)) largest_shared = std::max(largest_shared, piece.size);
    }
  }
  constexpr int64_t kChunk = 1 << 18;
  all_ranks_terms_ =
      memory.device.take(Use::kCommunication, dtype, mesh_.shape().tensor, std::min(kChunk, largest_shared));
  if (!uses_buckets_ || trained_units_.empty()) return;
  take_buckets(memory.device);
  if (offloads) staging_.emplace(memory.device, device_, dtype, placement.staging_size());
}

// What is added to several times in a microbatch needs fp32 to do that in.
DType GradientStore::bucket_dtype(int unit) const {
  const ParameterTable& table = placement_.table();
  const bool is_of_head = table[unit].layer == table.head() || table[unit].layer == table.ending();
  const bool has_rounds = table[unit].has_experts && placement_.layout().expert > 1;
  return narrow_buckets_ && !(is_of_head && chunks_head_) && !has_rounds ? DType::kBF16 : DType::kF32;
}

// Where no transfer reads the buckets, the table's lies over the other two. It starts behind the ending's gradient,
// which is the only one that is open beside a table's.
void GradientStore::take_buckets(Arena& arena) {
  constexpr int64_t kAligned = 64;
  int64_t block = 0;  // in fp32 elements, as are the others
  int64_t table = 0;
  int64_t ending = 0;
  for (const int unit : trained_units_) {
    const int64_t size =
        round_up(placement_.padded_size(unit) * size_of(bucket_dtype(unit)) / size_of(DType::kF32), kAligned);
    int64_t& largest = placement_.table()[unit].is_table ? table : block;
    largest = std::max(largest, size);
    if (unit == ending_unit()) ending = size;
  }
  const int64_t table_start = keeps_whole_ ? ending : 2 * block;
  const Tensor all = arena.take(Use::kCommunication, DType::kF32, 1, std::max(2 * block, table_start + table));
  buckets_ = {Bucket{all.col_range(0, block), device_.make_event()},
              Bucket{all.col_range(block, block), device_.make_event()},
              Bucket{all.col_range(table_start, table), device_.make_event()}};
}

int GradientStore::ending_unit() const {
  return placement_.table().layer(placement_.table().ending()).units[Layer::kTrained];
}

void GradientStore::begin(int64_t microbatches, const RandomStream& dither) {
  microbatches_ = microbatches;
  dither_ = dither;
  for (const int unit : trained_units_) units_[unit].terms = 0;
}

UnitGradients GradientStore::open(int unit, Writes writes) {
  // Sums are cleared at their first use, unless matmuls can overwrite them.
  Sum& sum = units_[unit];
  sum.open_bucket = {};
  if (sum.terms == 0 && !uses_buckets_ && writes == Writes::kMatrices) {
    clear_all_but_matrices(unit, sum.whole);
    return {sum.whole, /*accumulate=*/false};
  }
  if (sum.terms == 0 && !staging_) device_.run(op::Zero{keeps_whole_ ? sum.whole : sum.shard});
  if (!uses_buckets_) return {sum.whole};

  const Unit& layout = placement_.table()[unit];
  const auto key = [&](uint64_t draw) {
    return placement_.whole_piece(layout.parameters[0]).segment(dither_, draw).dither.key;
  };
  // A microbatch meets few of a table's rows, so those go straight into the sum, with the bits that `add` would draw.
  if (writes == Writes::kSome && layout.is_table && keeps_whole_) {
    device_.wait(buckets_.back().emptied);  // a tied head's gradient may still be on its way there
    return {sum.whole, /*accumulate=*/true, key(sum.terms + 1)};
  }

  sum.open_bucket = take_turn(unit);
  const Tensor& buffer = sum.open_bucket.buffer;
  if (writes == Writes::kSome) {
    device_.run(op::Zero{buffer});
    return {buffer, /*accumulate=*/true, key(~sum.terms)};
  }
  clear_all_but_matrices(unit, buffer);
  return {buffer, /*accumulate=*/false, key(~sum.terms)};
}

// Returns the unit's part of its next bucket, which later work finds emptied.
GradientStore::Bucket GradientStore::take_turn(int unit) {
  const bool table = placement_.table()[unit].is_table;
  if (!table) turn_ = keeps_whole_ && unit == ending_unit() ? 0 : 1 - turn_;
  const Bucket& bucket = buckets_[table ? 2 : turn_];
  if (leaving_.bucket.buffer.address == bucket.buffer.address) finish_previous();
  for (const Bucket& other : buckets_) {
    if (overlap(bucket.buffer, other.buffer)) device_.wait(other.emptied);
  }
  const int64_t size = placement_.padded_size(unit);
  return {{bucket.buffer.address, bucket_dtype(unit), Place::kDevice, 1, size, size}, bucket.emptied};
}

void GradientStore::clear_all_but_matrices(int unit, const Tensor& bucket) {
  int64_t done = 0;
  const auto clear_up_to = [&](int64_t end) {
    if (end > done) device_.run(op::Zero{bucket.col_range(done, end - done)});
  };
  for (const Parameter& parameter : placement_.table()[unit].parameters) {
    if (parameter.role != Role::kMatrix) continue;
    clear_up_to(parameter.offset);
    done = parameter.offset + placement_.whole_piece(parameter).size;
  }
  clear_up_to(bucket.cols);
}

void GradientStore::reduce(int unit) {
  finish_previous();
  Sum& sum = units_[unit];
  ++sum.terms;
  if (!sum.open_bucket.buffer && !complete(unit)) return;
  device_.record(computed_);
  // From the compute stream, so that it need not wait for earlier units to reach the host.
  if (!keeps_whole_) leaving_ = {unit, sum.open_bucket, mesh_.shards().reduce_scatter(sum.open_bucket.buffer)};

  const OnStream aside(device_, Stream::kToHost);
  device_.wait(computed_);
  if (!keeps_whole_) return;
  if (sum.open_bucket.buffer) {
    add(unit, 0, sum.whole, sum.open_bucket.buffer);
    device_.record(sum.open_bucket.emptied);
  }
  if (complete(unit)) leaving_ = {unit, {}, mesh_.shards().reduce_scatter(sum.whole)};
}

// One unit late, because on a CPU it is the host that waits. A stream starts on it as soon as it can.
void GradientStore::finish_previous() {
  const Leaving left = std::exchange(leaving_, {});
  if (left.unit < 0) return;
  Sum& sum = units_[left.unit];
  const OnStream aside(device_, Stream::kToHost);
  mesh_.shards().wait(left.across_shards);
  if (left.bucket.buffer) {
    if (staging_) {
      add_on_host(left.unit, left.bucket.buffer);
    } else {
      add(left.unit, mesh_.here().shard * sum.shard.cols, sum.shard, left.bucket.buffer);
    }
    device_.record(left.bucket.emptied);
  }
  if (complete(left.unit) && !staging_) sum.across_replicas = mesh_.replicas().all_reduce(sum.shard);
}

// Adds to `sum` what the bucket holds from element `first` on.
void GradientStore::add(int unit, int64_t first, const Tensor& sum, const Tensor& bucket) {
  const auto segment_of = [&](const Parameter& parameter) {
    return placement_.whole_piece(parameter).within(first, sum.cols).segment(dither_, units_[unit].terms);
  };
  launch_on_segments(placement_.table()[unit].parameters, segment_of, [&](const Segments& segments) {
    device_.run(op::Accumulate{sum, bucket.col_range(first, sum.cols), segments});
  });
}

// The sum so far comes to the device to be added to, since the host could add only by waiting for each chunk. The
// link carries both directions at once.
void GradientStore::add_on_host(int unit, const Tensor& bucket) {
  const Sum& sum = units_[unit];
  for (int64_t done = 0; done < sum.shard.cols; done += staging_->size()) {
    const Tensor on_host = sum.shard.col_range(done, std::min(staging_->size(), sum.shard.cols - done));
    const Staging::Buffer chunk = staging_->next(on_host.cols);
    if (sum.terms == 1) {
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
    add(unit, mesh_.here().shard * sum.shard.cols + done, chunk.values, bucket);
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

// Each rank sees the terms of the whole tensor group, and adds up those of its neighbours. That moves more than a
// group of their own would, but only once an update, and a communicator takes up to a gigabyte.
void GradientStore::sum_over_copies(const Tensor& part, int copies) {
  Collectives& group = mesh_.tensor();
  for (int64_t done = 0; done < part.cols; done += all_ranks_terms_.cols) {
    const Tensor chunk = part.col_range(done, std::min(all_ranks_terms_.cols, part.cols - done));
    const Tensor all = all_ranks_terms_.view(group.size(), chunk.cols);
    device_.run(op::Copy{group.slice_of(all), chunk});
    group.wait(group.all_gather(all));
    const Tensor terms = all.row_range(group.rank() - group.rank() % copies, copies);
    device_.run(op::SumRows{terms.first_rows(1), terms.row_range(1, copies - 1)});
    device_.run(op::Copy{chunk, terms.first_rows(1)});
  }
}

void GradientStore::finish() {
  finish_previous();
  {
    const OnStream aside(device_, Stream::kToHost);
    device_.record(all_reduced_);
  }
  device_.wait(all_reduced_);
  for (const int unit : trained_units_) {
    Sum& sum = units_[unit];
    expect(complete(unit), "every microbatch reduced every unit");
    mesh_.replicas().wait(std::exchange(sum.across_replicas, {}));

    // What every tensor-parallel rank holds whole has met only that rank's tokens.
    const int64_t whole_part = placement_.table()[unit].whole_size - mesh_.here().shard * sum.shard.cols;
    sum_now(mesh_.tensor(), sum.shard.col_range(0, std::clamp<int64_t>(whole_part, 0, sum.shard.cols)));
    for (const Piece& piece : placement_.pieces(unit)) {
      if (is_shared_by_some(*piece.parameter)) sum_over_copies(piece.of(sum.shard), piece.parameter->copies);
    }
  }
  // Last, because the first stage is the last to get here.
  if (const int first = placement_.table().layer(ParameterTable::kEmbedding).units[Layer::kTrained];
      first >= 0 && units_[first].shard && placement_.tied_across_stages(first)) {
    sum_now(mesh_.pipeline_ends(), units_[first].shard);
  }
  if (staging_) device_.synchronize();
}

}  // namespace trireme

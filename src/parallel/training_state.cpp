#include "parallel/training_state.h"

#include <algorithm>

#include "base/threads.h"

namespace trireme {

TrainingState::TrainingState(const RankMemory& memory, const Placement& placement, const StateDTypes& dtypes,
                             int moments, bool chunks_head)
    : device_(memory.device.device()),
      home_(memory.home(placement.layout()).device()),
      host_(memory.host.device()),
      placement_(placement),
      units_(placement.unit_count()) {
  for (const UnitGroup& group : placement.groups()) weights_.emplace_back(memory, placement, group, dtypes.compute);
  Arena& home = memory.home(placement.layout());
  const bool trains = moments > 0;
  const bool weights_at_home = placement.layout().offload != Offload::kOptimizer;
  for (const int unit : placement.units()) {
    const int64_t size = placement.shard_size(unit);
    Shard& shard = units_[unit];
    shard.master = weights_of(unit).shard(unit);
    if (!trains || !placement.table()[unit].trains) continue;
    const DType master = placement.table()[unit].dtype(dtypes.master);
    if (master != shard.master.dtype || !weights_at_home) shard.master = home.take(Use::kWeights, master, 1, size);
    shard.mean = home.take(Use::kOptimizer, dtypes.optimizer, 1, size);
    if (moments > 1) shard.variance = home.take(Use::kOptimizer, dtypes.optimizer, 1, size);
  }
  if (!trains) return;
  for (const UnitGroup& group : placement.groups())
    gradients_.emplace_back(memory, placement, group, dtypes, chunks_head);
  squares_ = home.take(Use::kWorkspace, DType::kF64, 1, 1);
  if (!weights_at_home && !placement.trained_units().empty())
    staging_.emplace(home, device_, dtypes.compute, placement.staging_size());
}

// Calls body(pieces, first, count, rounded) until it has had all of the unit's pieces. They lie in the shard's elements
// [first, first + count). The body changes them in the master and, if `rounded` [1, count] is given, copies them there;
// this brings that copy to the weight store.
template <class Body>
void TrainingState::write_weights(int unit, const Body& body) {
  const Tensor& weights = weights_of(unit).shard(unit);
  const bool same = weights.place == units_[unit].master.place && weights.address == units_[unit].master.address;
  if (!staging_ || same) {
    body(std::span(placement_.pieces(unit)), 0, weights.cols, same ? Tensor{} : weights);
    return weights_of(unit).all_gather(unit);
  }
  // One chunk crosses while the host works on the next.
  const int64_t most = staging_->size_in(weights.dtype);
  for (const Piece& whole : placement_.pieces(unit)) {
    for (int64_t done = 0; done < whole.size; done += most) {
      const Piece piece = whole.part(done, std::min(most, whole.size - done));
      const Staging::Buffer chunk = staging_->next(piece.size, weights.dtype);
      device_.synchronize(chunk.emptied);
      body(std::span(&piece, 1), piece.offset, piece.size, chunk.values);
      const OnStream inward(device_, Stream::kToDevice);
      device_.run(op::Copy{piece.of(weights), chunk.values});
      device_.record(chunk.emptied);
    }
  }
  const OnStream inward(device_, Stream::kToDevice);
  weights_of(unit).all_gather(unit);
}

void TrainingState::clear_padding() {
  for (const int unit : placement_.units()) {
    const Tensor& shard = weights_of(unit).shard(unit);
    int64_t done = 0;
    const auto clear_up_to = [&](int64_t end) {
      if (end > done) holder_of(shard).run(op::Zero{shard.col_range(done, end - done)});
    };
    for (const Piece& piece : placement_.pieces(unit)) {
      clear_up_to(piece.offset);
      done = piece.offset + piece.size;
    }
    clear_up_to(shard.cols);
  }
  device_.synchronize();  // since another stream may pass the shards on
}

void TrainingState::synchronize() {
  for (WeightStore& store : weights_) store.wait_for_gathers();
  device_.synchronize();
}

void TrainingState::load(Kept kind, const WeightSource& source, std::optional<Site> only) {
  constexpr int64_t kChunk = kLoadingBytes / 2 / sizeof(float);
  std::vector<float> values(kChunk);
  std::vector<float> stored(kChunk);  // room for any dtype
  if (kind == Kept::kWeights) {
    clear_padding();
    for (WeightStore& store : weights_) store.prepare();
  }
  for (const int unit : only ? placement_.trained_units() : placement_.units()) {
    const Tensor& shard = units_[unit][kind];
    Device& holder = holder_of(shard);
    if (placement_.table()[unit].is_packed() && kind == Kept::kWeights) {
      load_packed(placement_, unit, source, holder, shard, kChunk);
      weights_of(unit).all_gather(unit);
      continue;
    }
    const auto fill = [&](const Piece& whole) {
      for (int64_t done = 0; done < whole.size; done += kChunk) {
        const Piece piece = whole.part(done, std::min(kChunk, whole.size - done));
        parallel_for(piece.size, 4096, [&](int64_t first, int64_t last) {
          piece.window.for_each_run(first, last, [&](int64_t offset, int64_t logical_index, int64_t count) {
            source.read(*piece.parameter, logical_index, std::span(values).subspan(offset, count));
          });
          if (shard.dtype == DType::kF32) return;
          convert_on_host(host_tensor(stored.data(), shard.dtype, piece.size, 1).row(first), shard.dtype,
                          &values[first], DType::kF32, last - first);
        });
        holder.upload(piece.of(shard), shard.dtype == DType::kF32 ? values.data() : stored.data());
      }
    };
    if (kind == Kept::kWeights) {
      write_weights(unit, [&](std::span<const Piece> pieces, int64_t first, int64_t count, const Tensor& rounded) {
        for (const Piece& piece : pieces) {
          if (!only || piece.parameter->site == *only) fill(piece);
          if (rounded) home_.run(op::Copy{piece.within(first, count).of(rounded), piece.of(shard)});
        }
      });
    } else if (shard) {
      for (const Piece& piece : placement_.pieces(unit)) {
        if (piece.parameter->trains) fill(piece);
      }
    }
  }
}

std::vector<KeptPiece> TrainingState::pieces_to_save() const {
  const MeshPoint& here = placement_.mesh().here();
  std::vector<KeptPiece> kept;
  for (const Kept kind : {Kept::kWeights, Kept::kMean, Kept::kVariance}) {
    for (const int unit : placement_.trained_units()) {
      const Tensor& shard = units_[unit][kind];
      if (!shard || placement_.stage_of(unit) != here.stage) continue;
      for (const Piece& piece : placement_.pieces(unit)) {
        const Piece own = owned_part(piece);
        if (own.size > 0) kept.push_back({kind, own, own.of(shard)});
      }
    }
  }
  return kept;
}

Piece TrainingState::owned_part(const Piece& piece) const {
  const Mesh& mesh = placement_.mesh_of(piece.parameter->unit);
  const MeshPoint& here = mesh.here();
  if (!piece.parameter->trains || !piece.parameter->is_first_copy(here.tensor)) return piece.part(0, 0);
  const auto [first, last] = share_of(piece.size, 1024, here.replica, mesh.shape().replicas);
  return piece.part(first, last - first);
}

void TrainingState::begin_update(int64_t microbatches, const RandomStream& dither) {
  for (GradientStore& store : gradients_) store.begin(microbatches, dither);
}

double TrainingState::finish_gradients() {
  // The others' come last, since they end in a transfer between stages.
  for (auto store = gradients_.rbegin(); store != gradients_.rend(); ++store) store->finish();
  const MeshPoint& here = placement_.mesh().here();
  home_.run(op::Zero{squares_});
  for (const int unit : placement_.trained_units()) {
    if (placement_.stage_of(unit) != here.stage) continue;
    const auto segment_of = [&](const Piece& piece) {
      const Piece own = owned_part(piece);
      return Segment{own.offset, own.size};
    };
    launch_on_segments(placement_.pieces(unit), segment_of, [&](const Segments& segments) {
      home_.run(op::SumSquares{squares_, gradient(unit), segments});
    });
  }
  double squares = 0;
  home_.download(&squares, squares_);
  return squares;
}

void TrainingState::apply(const OptimizerStep& step, const RandomStream& dither) {
  for (WeightStore& store : weights_) store.wait_for_gathers();
  // The host is about to write weights, and it is not in order with the streams that read them.
  if (placement_.layout().offload != Offload::kNone) device_.synchronize();
  for (const int unit : placement_.trained_units()) {
    const Shard& shard = units_[unit];
    if (step.is_first()) {  // not at start-up, which would then wait for the pages
      home_.run(op::Zero{shard.mean});
      if (shard.variance) home_.run(op::Zero{shard.variance});
    }
    write_weights(unit, [&](std::span<const Piece> pieces, int64_t first, int64_t count, const Tensor& rounded) {
      const auto part = [&](const Tensor& t) { return t ? t.col_range(first, count) : t; };
      const OptimizerBuffers buffers{part(shard.master), part(shard.mean), part(shard.variance), rounded,
                                     part(gradient(unit))};
      const auto segment_of = [&](const Piece& piece) {
        Segment segment = piece.within(first, count).segment(dither, 0);
        segment.decays = piece.parameter->decays.value_or(step.decays(piece.parameter->role));
        return piece.parameter->trains ? segment : Segment{};
      };
      launch_on_segments(pieces, segment_of,
                         [&](const Segments& segments) { home_.run(step.op_for(buffers, segments)); });
      // What is frozen but shares a fused module with what trains crosses too, in a buffer that held something else.
      if (staging_ && rounded && !pieces[0].parameter->trains) home_.run(op::Copy{rounded, buffers.master});
    });
  }
}

}  // namespace trireme

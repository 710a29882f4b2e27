#include "model/head.h"

#include <algorithm>

namespace trireme {
namespace {

constexpr int64_t kChunkGranule = 32;

// Vocabularies tend to be multiples of a large power of two. Rows that far apart would all fall into the same
// cache sets, so they are padded to an odd multiple of 64 elements.
int64_t padded_stride(int64_t ids) { return round_up(ids, 128) + 64; }

}  // namespace

Head::Head(Arena& arena, Collectives& group, const Architecture& architecture, const LocalSizes& sizes,
           const PassSettings& pass)
    : device_(arena.device()),
      group_(group),
      first_id_(group.rank() * sizes.vocabulary),
      ids_(std::min(sizes.vocabulary, architecture.vocabulary - first_id_)),
      chosen_(arena.take(Use::kWorkspace, pass.dtype, pass.head_rows, architecture.width)),
      d_chosen_(arena.take(Use::kWorkspace, DType::kF32, pass.backward ? pass.head_rows : 0, architecture.width)),
      logits_(arena.take(Use::kWorkspace, pass.dtype, pass.head_rows, padded_stride(sizes.vocabulary))),
      summaries_(
          arena.take(Use::kWorkspace, DType::kF32, group.size() * pass.head_rows, op::SummariseLogits::kColumns)) {}

Tensor Head::logits(const OpenUnit& unit, const Tensor& hidden, const Tensor& rows) {
  const Tensor chosen = chosen_.first_rows(rows.cols);
  const Tensor logits = logits_.first_rows(rows.cols).col_range(0, ids_);
  device_.run(op::GatherRows{chosen, hidden, rows});
  device_.run(
      op::Matmul{.out = logits, .a = chosen, .b = unit.weight(Slot::kTable).first_rows(ids_), .transpose_b = true});
  return logits;
}

void Head::score(const OpenUnit& unit, const Tokens& tokens, const Tensor& hidden, const Tensor& totals) {
  learn(unit, tokens, hidden, totals, 0, {});
}

void Head::learn(const OpenUnit& unit, const Tokens& tokens, const Tensor& hidden, const Tensor& totals, float scale,
                 const Tensor& d_hidden) {
  const int64_t targets = tokens.target_ids.cols;
  if (targets == 0) return;
  // Equal chunks, because each one reads and writes the whole table's gradient, however few rows it has.
  const int64_t chunk =
      std::min(logits_.rows, round_up(divide_up(targets, divide_up(targets, logits_.rows)), kChunkGranule));

  for (int64_t first = 0; first < targets; first += chunk) {
    const int64_t count = std::min(chunk, targets - first);
    const Tensor rows = tokens.target_rows.col_range(first, count);
    const Tensor ids = tokens.target_ids.col_range(first, count);
    const Tensor scores = logits(unit, hidden, rows);

    const Tensor summaries = summaries_.first_rows(group_.size() * count);
    device_.run(op::SummariseLogits{group_.slice_of(summaries), scores, ids, first_id_});
    group_.wait(group_.all_gather(summaries));
    device_.run(op::CrossEntropy{totals, scores, summaries, ids, first_id_, scale});
    if (!d_hidden) continue;

    const Tensor& d_scores = scores;
    const Tensor d_chosen = d_chosen_.first_rows(count);
    device_.run(op::Matmul{.out = d_chosen, .a = d_scores, .b = unit.weight(Slot::kTable).first_rows(ids_)});
    device_.run(op::Matmul{.out = unit.gradient(Slot::kTable).first_rows(ids_),
                           .a = d_scores,
                           .b = chosen_.first_rows(count),
                           .transpose_a = true,
                           .accumulate = true});
    device_.run(op::ScatterAddRows{d_hidden, d_chosen, rows});
  }
}

}  // namespace trireme

// The head's cross-entropy beside an auxiliary head's, each a mean over the whole batch. A sample's class is its first
// extra word.

#include <numeric>

#include "step/objective.h"

namespace trireme {
namespace {

// With R for a microbatch's samples as the Classifier rounds them, the indices are its Pooling's three arrays of R.
// The values are the Pooling's shares, the classes' weights and the labels.
class TwoLosses final : public Objective {
 public:
  TwoLosses(Device& device, const AuxiliaryHeadSpec& spec)
      : device_(device), spec_(spec), classes_(spec.classifier.classes) {}

  int64_t sum_count() const override { return kTotals + op::ClassLoss::kCounts * classes_; }

  int64_t begin(std::span<const Sample> batch) override {
    double weights = 0;
    for (const Sample& sample : batch) weights += sample.extra.empty() ? 0 : spec_.class_weights[sample.extra[0]];
    share_ = weights > 0 ? static_cast<float>(spec_.loss_weight / weights) : 0;
    return targets_in(batch);
  }

  void annotate(const Microbatch& microbatch, Annotations& to) const override {
    const FlatMicrobatch& flat = microbatch.flat;
    const int64_t samples = std::ssize(microbatch.samples);
    if (samples == 0) return;
    const int64_t rows = round_up(samples, Classifier::kRowMultiple);
    to.indices.assign(3 * rows, -1);
    to.values.assign(rows, 1);
    to.values.insert(to.values.end(), spec_.class_weights.begin(), spec_.class_weights.end());
    for (int32_t i = 0; i < samples; ++i) {
      to.indices[i] = flat.sample_starts[i];
      to.indices[rows + i] = i;
      if (microbatch.dropout != nullptr)
        to.indices[2 * rows + i] =
            static_cast<int32_t>(microbatch.dropout->fork("texts").bits(flat.sample_indices[flat.sample_starts[i]]));
      const std::span<const int32_t> label = microbatch.samples[i].extra;
      for (int32_t c = 0; c < classes_; ++c) to.values.push_back(!label.empty() && label[0] == c ? 1 : 0);
    }
  }

  void run(Stage& stage, const HeadPass& pass, const Totals& totals) override {
    const Tokens& tokens = pass.tokens;
    const int64_t rows = round_up(tokens.texts, Classifier::kRowMultiple);
    stage.head().cross_entropy(pass, totals.loss, (1 - spec_.loss_weight) * totals.share, {});

    const Classifier::Pooling pooling{tokens.indices.col_range(0, rows), tokens.indices.col_range(rows, rows),
                                      tokens.values.col_range(0, rows),
                                      pass.d_hidden ? tokens.indices.col_range(2 * rows, rows) : Tensor{}};
    Classifier& classifier = stage.classifier();
    const Tensor logits = classifier.logits(pass, pooling).first_rows(tokens.texts);
    device_.run(op::ClassLoss{
        .totals = totals.sums.col_range(0, kTotals),
        .counts = totals.sums.view(op::ClassLoss::kCounts, classes_, kTotals),
        .d_logits = pass.d_hidden ? classifier.clear_gradient(pooling).first_rows(tokens.texts) : Tensor{},
        .logits = logits,
        .labels = tokens.values.view(tokens.texts, classes_, rows + classes_),
        .scale = share_,
        .class_weights = tokens.values.col_range(rows, classes_),
        .smoothing = spec_.smoothing});
    if (pass.d_hidden) classifier.backward(pass, pooling);
  }

  void complete(Score& score) const override {
    const auto labelled = std::span(score.sums).subspan(kTotals + op::ClassLoss::kLabelled * classes_, classes_);
    score.auxiliary = {
        .loss_weight = spec_.loss_weight,
        .loss_sum = score.sums[0],
        .weights = std::inner_product(labelled.begin(), labelled.end(), spec_.class_weights.begin(), 0.0),
        .correct = score.sums[1],
        .samples = std::accumulate(labelled.begin(), labelled.end(), 0.0)};
  }

 private:
  static constexpr int64_t kTotals = 2;  // op::ClassLoss's, which its counts follow

  Device& device_;
  const AuxiliaryHeadSpec& spec_;
  int64_t classes_;
  float share_ = 0;  // of a unit of the classes' weights, in the present batch's loss
};

}  // namespace

std::unique_ptr<Objective> make_two_losses(Device& device, const AuxiliaryHeadSpec& spec) {
  return std::make_unique<TwoLosses>(device, spec);
}

}  // namespace trireme

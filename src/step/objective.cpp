#include "step/objective.h"

#include <algorithm>
#include <bit>

#include "step/target_weights.h"

namespace trireme {
namespace {

// Each target's text within the microbatch, or -1 for filler.
void append_texts_of_targets(const FlatMicrobatch& flat, std::vector<int32_t>& to) {
  int32_t text = 0;
  for (const int32_t row : flat.target_rows) {
    while (flat.sample_starts[text + 1] <= row) ++text;
    to.push_back(row < 0 ? -1 : text);
  }
}

// The cross-entropy of each target, weighted by its sample's `values` if that has any: those are GRPO's advantages.
class LanguageModel final : public Objective {
 public:
  explicit LanguageModel(const StepSettings& settings) : groups_(settings.loss_group, settings.batch.samples) {}

  int64_t begin(std::span<const Sample> batch) override {
    groups_.weigh(batch);
    return targets_in(batch);
  }

  void annotate(const Microbatch& microbatch, Annotations& to) const override {
    for (const Sample& sample : microbatch.samples)
      to.values.insert(to.values.end(), sample.values.begin(), sample.values.end());
    if (!to.values.empty()) return to.values.resize(microbatch.flat.target_rows.size());
    if (microbatch.dropout != nullptr) groups_.append(microbatch.flat, to.values);
  }

  void run(Stage& stage, const HeadPass& pass, const Totals& totals) override {
    stage.head().cross_entropy(pass, totals.loss, totals.share, pass.tokens.values);
  }

 private:
  TargetWeights groups_;
};

class LogProbabilities final : public Objective {
 public:
  LogProbabilities(Arena& arena, const StepSettings& settings, const Tensor& out)
      : device_(arena.device()),
        out_(out),
        terms_(arena.take(Use::kWorkspace, DType::kF32, 1, settings.pass().tokens)) {}

  int64_t begin(std::span<const Sample> batch) override {
    firsts_.assign(1, 0);
    for (const Sample& sample : batch) firsts_.push_back(firsts_.back() + static_cast<int32_t>(sample.targets));
    return firsts_.back();
  }

  void annotate(const Microbatch& microbatch, Annotations& to) const override {
    for (const Sample& sample : microbatch.samples) {
      for (int32_t i = 0; i < sample.targets; ++i) to.indices.push_back(firsts_[sample.index] + i);
    }
    to.indices.resize(microbatch.flat.target_rows.size(), -1);
  }

  void run(Stage& stage, const HeadPass& pass, const Totals& /*totals*/) override {
    const Tensor terms = terms_.col_range(0, pass.tokens.indices.cols);
    stage.head().log_probabilities(pass, terms);
    device_.run(op::ScatterAddRows{out_, terms_.view(terms.cols, 1), pass.tokens.indices});
  }

 private:
  Device& device_;
  Tensor out_;
  Tensor terms_;
  std::vector<int32_t> firsts_;  // of each sample's targets, within the batch
};

class HiddenSums final : public Objective {
 public:
  HiddenSums(Arena& arena, const StepSettings& settings, const Tensor& out)
      : device_(arena.device()),
        out_(out),
        chosen_(arena.take(Use::kWorkspace, settings.dtypes.compute, settings.pass().tokens, out.cols)) {}

  int64_t begin(std::span<const Sample> batch) override { return std::ssize(batch); }

  void annotate(const Microbatch& microbatch, Annotations& to) const override {
    for (const int32_t row : microbatch.flat.target_rows)
      to.indices.push_back(row < 0 ? -1 : microbatch.flat.sample_indices[row]);
  }

  void run(Stage& /*stage*/, const HeadPass& pass, const Totals& /*totals*/) override {
    const Tensor chosen = chosen_.first_rows(pass.tokens.indices.cols);
    device_.run(op::GatherRows{chosen, pass.hidden, pass.tokens.target_rows});
    device_.run(op::ScatterAddRows{out_, chosen, pass.tokens.indices});
  }

 private:
  Device& device_;
  Tensor out_;
  Tensor chosen_;
};

// A text's score is the sum of its targets' log-probabilities, and a pair's `values` are the reference's two. The
// gradient is cross-entropy's, with one weight for all the targets of a text.
class Dpo final : public Objective {
 public:
  Dpo(Arena& arena, const StepSettings& settings)
      : device_(arena.device()),
        settings_(settings.objective),
        terms_(arena.take(Use::kWorkspace, DType::kF32, 1, settings.pass().tokens)),
        scores_(arena.take(Use::kWorkspace, DType::kF32, settings.pass().texts, 1)),
        d_scores_(arena.take(Use::kWorkspace, DType::kF32, scores_.rows, 1)) {}

  int64_t sum_count() const override { return 2; }
  int64_t begin(std::span<const Sample> batch) override { return std::ssize(batch); }

  void annotate(const Microbatch& microbatch, Annotations& to) const override {
    append_texts_of_targets(microbatch.flat, to.indices);
    for (const Sample& pair : microbatch.samples) {
      const int64_t chosen = pair.first_targets();
      to.values.insert(to.values.end(),
                       {pair.values.empty() ? 0 : pair.values[0], pair.values.empty() ? 0 : pair.values[1],
                        static_cast<float>(chosen), static_cast<float>(pair.targets - chosen), 0});
    }
  }

  void run(Stage& stage, const HeadPass& pass, const Totals& totals) override {
    const Tensor texts = pass.tokens.indices;
    const int64_t pairs = pass.tokens.texts / 2;
    stage.head().log_probabilities(pass, terms_.col_range(0, texts.cols));
    device_.run(op::Zero{scores_});
    device_.run(op::ScatterAddRows{scores_, terms_.view(texts.cols, 1), texts});
    device_.run(op::PairLoss{totals.loss, totals.sums, pass.d_hidden ? d_scores_.view(pairs, 2) : Tensor{},
                             scores_.view(pairs, 2), pass.tokens.values.view(pairs, op::PairLoss::kColumns),
                             settings_.pair_form, static_cast<float>(settings_.beta)});
    if (!pass.d_hidden) return;
    device_.run(op::GatherRows{terms_.view(texts.cols, 1), d_scores_, texts});
    stage.head().backward(pass, -totals.share, terms_.col_range(0, texts.cols));
  }

 private:
  Device& device_;
  ObjectiveSettings settings_;
  Tensor terms_;  // each target's log-probability, and then its weight
  Tensor scores_;
  Tensor d_scores_;
};

// A classifier's logits against labels or, for a reward model, against those of the other text of their pair. The
// annotations are the Classifier's pooling, and after it the labels or the pairs.
class Classification final : public Objective {
 public:
  Classification(Device& device, const StepSettings& settings)
      : device_(device), settings_(settings.objective), classes_(settings.architecture.classifier->classes) {}

  int64_t sum_count() const override { return settings_.takes_pairs() ? 2 : op::ClassLoss::kCounts * classes_; }
  int64_t begin(std::span<const Sample> batch) override { return std::ssize(batch); }

  void annotate(const Microbatch& microbatch, Annotations& to) const override {
    append_texts_of_targets(microbatch.flat, to.indices);
    for (const Sample& sample : microbatch.samples) {
      for (int64_t text = 0; text < sample.texts(); ++text) {
        to.values.push_back(
            1 / static_cast<float>(text == 0 ? sample.first_targets() : sample.targets - sample.first_targets()));
        if (microbatch.dropout != nullptr)
          to.indices.push_back(
              static_cast<int32_t>(microbatch.dropout->fork("texts").bits(2 * int64_t{sample.index} + text)));
      }
    }
    to.values.resize(round_up(std::ssize(to.values), Classifier::kRowMultiple));
    if (microbatch.dropout != nullptr) to.indices.resize(microbatch.flat.target_rows.size() + to.values.size());
    for (const Sample& sample : microbatch.samples) append_label(sample, to.values);
  }

  void run(Stage& stage, const HeadPass& pass, const Totals& totals) override {
    const Tokens& tokens = pass.tokens;
    const int64_t targets = tokens.target_rows.cols;
    const int64_t texts = tokens.texts;
    const int64_t rows = round_up(texts, Classifier::kRowMultiple);
    const Classifier::Pooling pooling{tokens.target_rows, tokens.indices.col_range(0, targets),
                                      tokens.values.col_range(0, rows),
                                      pass.d_hidden ? tokens.indices.col_range(targets, rows) : Tensor{}};
    Classifier& classifier = stage.classifier();
    const Tensor logits = classifier.logits(pass, pooling);
    const Tensor d_logits = pass.d_hidden ? classifier.clear_gradient(pooling) : Tensor{};
    if (settings_.takes_pairs()) {
      device_.run(op::PairLoss{.totals = totals.loss,
                               .rewards = totals.sums,
                               .d_scores = d_logits ? d_logits.view(texts / 2, 2) : d_logits,
                               .scores = logits.view(texts / 2, 2),
                               .pairs = tokens.values.view(texts / 2, op::PairLoss::kColumns, rows),
                               .scale = totals.share});
    } else {
      device_.run(op::ClassLoss{totals.loss, totals.sums.view(op::ClassLoss::kCounts, classes_),
                                d_logits ? d_logits.first_rows(texts) : d_logits, logits.first_rows(texts),
                                tokens.values.view(texts, classes_, rows), settings_.class_form, totals.share});
    }
    if (pass.d_hidden) classifier.backward(pass, pooling);
  }

 private:
  // A sample's numbers are its pair's margin, or else each class whose label is not 0, followed by that label.
  void append_label(const Sample& sample, std::vector<float>& to) const {
    const size_t first = to.size();
    to.resize(first + (settings_.takes_pairs() ? int64_t{op::PairLoss::kColumns} : classes_));
    if (settings_.takes_pairs()) {
      to[first + op::PairLoss::kMargin] = sample.extra.empty() ? 0 : sample.number(0);
      return;
    }
    for (size_t i = 0; i < sample.extra.size(); i += 2) to[first + sample.extra[i]] = sample.number(i + 1);
  }

  Device& device_;
  ObjectiveSettings settings_;
  int64_t classes_;
};

}  // namespace

std::unique_ptr<Objective> make_objective(Arena& arena, const StepSettings& settings) {
  if (settings.objective.has_classifier()) return std::make_unique<Classification>(arena.device(), settings);
  if (settings.objective.takes_pairs()) return std::make_unique<Dpo>(arena, settings);
  if (const auto& auxiliary = settings.architecture.auxiliary_head) return make_two_losses(arena.device(), *auxiliary);
  return std::make_unique<LanguageModel>(settings);
}

std::unique_ptr<Objective> make_log_probabilities(Arena& arena, const StepSettings& settings, const Tensor& out) {
  return std::make_unique<LogProbabilities>(arena, settings, out);
}

std::unique_ptr<Objective> make_hidden_sums(Arena& arena, const StepSettings& settings, const Tensor& out) {
  return std::make_unique<HiddenSums>(arena, settings, out);
}

void add_stand_in(SampleSet& samples, const SampleTokens& tokens, const Architecture& architecture,
                  const ObjectiveSettings& objective) {
  SampleTokens shaped = tokens;
  std::vector<int32_t> labels(tokens.labels.begin(), tokens.labels.end());
  std::vector<int32_t> extra;
  if (objective.takes_pairs()) {
    shaped.second = static_cast<int32_t>(labels.size() / 2);
    labels[shaped.second] = kNoTarget;
  }
  if (const std::optional<ClassifierSpec>& classifier = architecture.classifier) {
    shaped.prediction = Prediction::kInPlace;
    std::ranges::fill(labels, classifier->pooling == ClassifierSpec::Pooling::kMean ? 0 : kNoTarget);
    labels[0] = labels[shaped.second] = 0;
    if (!objective.takes_pairs())
      extra = {static_cast<int32_t>(samples.size() % classifier->classes), std::bit_cast<int32_t>(1.0F)};
  }
  if (const auto& auxiliary = architecture.auxiliary_head)
    extra = {static_cast<int32_t>(samples.size() % auxiliary->classifier.classes)};
  shaped.labels = labels;
  shaped.extra = extra;
  samples.add(shaped);
}

}  // namespace trireme

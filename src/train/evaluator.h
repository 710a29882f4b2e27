#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "generate/replies.h"
#include "train/engine.h"
#include "train/run_inputs.h"

namespace trireme {

// What a model made of some evaluation sets.
struct Evaluated {
  static constexpr size_t kShownAnswers = 3;

  struct Answer {
    std::string prompt;
    std::string response;
    double score = 0;
  };

  ObjectiveSettings objective;
  Score score;           // it has no targets under GRPO, which has no loss to evaluate
  double score_sum = 0;  // of eval.score
  int64_t replies = 0;
  int64_t cut_short = 0;
  std::vector<Answer> answers;  // the first few

  void operator+=(const Evaluated& more);
  std::vector<Metric> metrics() const;
  // The metric as a loss: less is better. Nothing if there is none.
  std::optional<double> as_loss(EvalMetric metric) const;
  JsonValue json() const;
  // "loss 1.2345, perplexity 3.437, token accuracy 70.1%", with another separator.
  std::string text(std::string_view separator) const;
  void log_answers() const;
};

// "ranked right 75.0%, margin 0.31"
std::string describe(std::span<const Metric> metrics, std::string_view separator);

// Every sample counts once, whatever the layout. All ranks make the same calls.
class Evaluator {
 public:
  // Throws a SharedError if the job's scorer cannot judge the sets.
  Evaluator(const Job& job, RunInputs& run_inputs, const Ranks& ranks);

  // Nothing if `goes_on`, asked before each batch, says no. A scorer's failure is a SharedError.
  std::optional<Evaluated> evaluate(Step& step, const SampleSet& samples,
                                    const std::function<bool(double share_done)>& goes_on);

 private:
  void score_replies(Decoder& decoder, std::span<const Sample> batch, Evaluated& result);

  const Job& job_;
  const Ranks& ranks_;
  std::optional<Replier> replier_;
  std::optional<Scorer> scorer_;
};

}  // namespace trireme

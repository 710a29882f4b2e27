#include "train/evaluator.h"

#include <algorithm>

#include "base/log.h"
#include "base/wording.h"

namespace trireme {

void Evaluated::operator+=(const Evaluated& more) {
  objective = more.objective;
  score += more.score;
  score_sum += more.score_sum;
  replies += more.replies;
  cut_short += more.cut_short;
  answers.insert(answers.end(), more.answers.begin(), more.answers.end());
  answers.resize(std::min(answers.size(), kShownAnswers));
}

std::vector<Metric> Evaluated::metrics() const {
  std::vector<Metric> all = metrics_of(objective, score);
  if (replies == 0) return all;
  all.push_back({"score", "score", score_sum / static_cast<double>(replies)});
  all.push_back({"cut_short", "cut short", static_cast<double>(cut_short) / static_cast<double>(replies), true});
  return all;
}

std::optional<double> Evaluated::as_loss(EvalMetric metric) const {
  if (metric == EvalMetric::kLoss) return score.targets > 0 ? std::optional(score.loss()) : std::nullopt;
  const std::vector<Metric> all = metrics();
  const std::string_view key = metric == EvalMetric::kScore ? "score" : (metric == EvalMetric::kF1 ? "f1" : "accuracy");
  const auto found = std::ranges::find(all, key, &Metric::key);
  return found == all.end() ? std::nullopt : std::optional(-found->value);
}

JsonValue Evaluated::json() const {
  JsonValue fields = JsonValue::object();
  if (score.targets > 0) fields["loss"] = score.loss();
  for (const Metric& metric : metrics()) fields[std::string(metric.key)] = metric.value;
  if (score.targets > 0) fields[std::string(term_of(objective)) + "s"] = score.targets;
  if (replies > 0) fields["replies"] = replies;
  for (const Answer& answer : answers)
    fields["answers"].push_back({{"prompt", answer.prompt}, {"response", answer.response}, {"score", answer.score}});
  return fields;
}

std::string Evaluated::text(std::string_view separator) const {
  return (score.targets > 0 ? fmt::format("loss {:.4f}{}", score.loss(), separator) : "") +
         describe(metrics(), separator);
}

void Evaluated::log_answers() const {
  // The end of a reply holds its result.
  const auto in_a_line = [](std::string text, size_t start, size_t end) {
    std::ranges::replace(text, '\n', ' ');
    size_t tail = text.size() - std::min(text.size(), end);
    while (tail < text.size() && (static_cast<unsigned char>(text[tail]) & 0xc0) == 0x80) ++tail;
    return printable(text.size() <= start + end ? text : shorten(text, start) + text.substr(tail));
  };
  for (const Answer& answer : answers)
    log::info("  {}\n    {:g}: {}", in_a_line(answer.prompt, 60, 50), answer.score, in_a_line(answer.response, 40, 65));
}

std::string describe(std::span<const Metric> metrics, std::string_view separator) {
  std::string text;
  for (const Metric& metric : metrics) {
    text +=
        fmt::format("{}{} {}", text.empty() ? "" : separator, metric.label,
                    metric.is_share ? fmt::format("{:.1f}%", 100 * metric.value) : fmt::format("{:.4g}", metric.value));
  }
  return text;
}

Evaluator::Evaluator(const Job& job, RunInputs& run_inputs, const Ranks& ranks) : job_(job), ranks_(ranks) {
  if (!job.eval_scorer() || run_inputs.eval.empty()) return;
  ranks.together([&] {
    replier_.emplace(run_inputs.files);
    if (!ranks.leads()) return;
    scorer_.emplace(job.eval_scorer(), job.place_of(job.eval.score ? "eval.score" : "objective.reward"));
    for (const NamedSamples& set : run_inputs.eval) {
      const std::string key = set.name.empty() ? "data.eval" : "data.eval." + set.name;
      scorer_->check_answers(set.samples, key);
      int64_t unscored = 0;
      for (int64_t i = 0; i < set.samples.size(); ++i) unscored += Prompt::length_in(set.samples[i]) == 0 ? 1 : 0;
      if (unscored > 0)
        log::warning(
            "{}: the score leaves out {}, in which data.max_length leaves no whole prompt with room for a reply", key,
            count_of(unscored, "sample"));
    }
  });
}

std::optional<Evaluated> Evaluator::evaluate(Step& step, const SampleSet& samples,
                                             const std::function<bool(double)>& goes_on) {
  // The last texts of a round finish beside empty slots, so a round has several times as many as there are slots.
  constexpr int64_t kTextsPerSlot = 4;
  const StepSettings& settings = step.settings();
  const int64_t in_round =
      replier_ ? kTextsPerSlot * settings.decoding.texts * settings.layout.data() : settings.batch.samples;
  Evaluated result{.objective = settings.objective};
  std::vector<Sample> round;
  for (int64_t next = 0; next < samples.size(); round.clear()) {
    if (!goes_on(static_cast<double>(next) / static_cast<double>(samples.size()))) return std::nullopt;
    ranks_.now(Activity::kEvaluating);
    while (next < samples.size() && std::ssize(round) < in_round) round.push_back(samples[next++]);
    const bool has_loss = settings.objective.name != ObjectiveSettings::Name::kGrpo;
    for (int64_t first = 0; has_loss && first < std::ssize(round); first += settings.batch.samples)
      result.score +=
          step.evaluate(std::span(round).subspan(first, std::min(settings.batch.samples, std::ssize(round) - first)));
    if (replier_) score_replies(step.decoder(), round, result);
  }
  return result;
}

void Evaluator::score_replies(Decoder& decoder, std::span<const Sample> batch, Evaluated& result) {
  std::vector<Prompt> prompts;
  for (const Sample& sample : batch) {
    if (std::optional<Prompt> prompt = Prompt::of(sample)) prompts.push_back(std::move(*prompt));
  }
  if (prompts.empty()) return;
  const Replier::Options likeliest{.max_tokens = job_.eval_tokens(), .sampling = {.temperature = 0}, .noise = {0, ""}};
  const std::vector<Reply> replies = replier_->reply_together(decoder, prompts, likeliest, ranks_);
  const std::vector<double> scores = score_together(scorer_, prompts, replies, ranks_);
  for (size_t i = 0; i < replies.size(); ++i) {
    result += {.objective = result.objective,
               .score_sum = scores[i],
               .replies = 1,
               .cut_short = replies[i].has_ended ? 0 : 1,
               .answers = {{shorten(prompts[i].question, 2000), shorten(replies[i].text, 4000), scores[i]}}};
  }
}

}  // namespace trireme

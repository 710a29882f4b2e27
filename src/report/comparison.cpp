#include "report/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/wording.h"

namespace trireme::report {
namespace {

using Figure = std::optional<double>;

// One update's loss is mostly its batch's, so this is the mean over the last tenth.
Figure late_loss(const RunHistory& run) {
  const std::vector<double>& losses = run.loss.values;
  double sum = 0;
  int count = 0;
  for (const double loss : std::span(losses).last((losses.size() + 9) / 10)) {
    sum += std::isfinite(loss) ? loss : 0;
    count += std::isfinite(loss) ? 1 : 0;
  }
  return count > 0 ? Figure(sum / count) : std::nullopt;
}

// An evaluation's is that of the model that the run wrote, or else its latest.
Figure figure_of(const RunHistory& run, std::string_view metric) {
  if (metric == "loss") return late_loss(run);
  if (run.status[metric]) return run.status[metric].number();
  if (run.last_evaluations.size() != 1) return std::nullopt;
  const Json latest = run.last_evaluations.begin()->second[metric.substr(metric.find('_') + 1)];
  return latest ? Figure(latest.number()) : std::nullopt;
}

// A scorer is the same wherever it runs.
std::string setting_of(const RunHistory& run, const std::string& key) {
  const auto found = run.settings.find(key);
  if (found == run.settings.end()) return "";
  return found->second.starts_with("{command:") ? found->second.substr(0, found->second.rfind(", folder:"))
                                                : found->second;
}

// Files under other names may hold the same rows.
std::string meaning_of(const RunHistory& run, const std::string& key) {
  if (key == "data.train" && !run.training_data.empty()) return run.training_data;
  return key == "data.eval" && !run.evaluation_data.empty() ? run.evaluation_data : setting_of(run, key);
}

// All that must be equal for two runs' figures to measure the same thing.
std::string yardstick(const RunHistory& run, std::string_view metric) {
  std::string text = metric == "loss" ? run.training_data : run.evaluation_data;
  for (const char* key : {"eval.score", "objective.reward"}) text += metric == "eval_score" ? setting_of(run, key) : "";
  for (const char* key : {"objective.name", "objective.loss", "objective.beta"})
    text += metric == "eval_score" ? "" : setting_of(run, key);
  return text;
}

std::string shown(const Figure& figure) { return figure ? fmt::format("{:.4f}", *figure) : "-"; }

int64_t updates_done(const RunHistory& run) { return run.loss.steps.empty() ? 0 : run.loss.steps.back(); }

}  // namespace

std::string_view outcome_of(const Json& ending) {
  const int64_t status = ending["exit_status"].integer_or(-1);
  if (status < 0) return "running, or killed";
  return status == 0 ? "finished" : (status == 75 ? "stopped" : "failed");
}

Comparison::Comparison(std::span<const RunHistory> runs) {
  std::map<std::string, std::set<std::string>> values;
  for (const RunHistory& run : runs) {
    for (const auto& setting : run.settings) values[setting.first].insert(meaning_of(run, setting.first));
  }
  for (const auto& [key, seen] : values) {
    if (seen.size() > 1 && key != "output") differing_keys.push_back(key);
  }
  if (runs.size() < 2) return;

  verdict = "No run is marked as the best: fewer than two have a figure to compare.";
  for (const auto& [name, words] : {std::pair{"eval_score", "evaluation score"},
                                    {"eval_loss", "evaluation loss"},
                                    {"loss", "training loss over its last tenth"}}) {
    std::vector<size_t> rivals;
    std::set<std::string> yardsticks;
    for (size_t i = 0; i < runs.size(); ++i) {
      if (!figure_of(runs[i], name) || outcome_of(runs[i].status) == "failed") continue;
      rivals.push_back(i);
      yardsticks.insert(yardstick(runs[i], name));
    }
    if (rivals.size() < 2) continue;
    verdict = "No run is marked as the best: they differ in their data, its tokens or the objective.";
    if (yardsticks.size() > 1) return;
    metric = name;
    best = std::ranges::min(rivals, {},
                            [&](size_t i) { return (metric == "eval_score" ? -1 : 1) * *figure_of(runs[i], metric); });
    verdict = fmt::format("{} is the best, by its {}.", runs[*best].name, words);
    return;
  }
}

JsonValue comparison_json(std::span<const RunHistory> runs) {
  const Comparison comparison(runs);
  JsonValue rows = JsonValue::array();
  for (const RunHistory& run : runs) {
    JsonValue settings = JsonValue::object();
    for (const std::string& key : comparison.differing_keys) settings[key] = null_if_empty(setting_of(run, key));
    rows.push_back({{"name", run.name},
                    {"folder", run.folder.string()},
                    {"outcome", outcome_of(run.status)},
                    {"updates", updates_done(run)},
                    {"loss", or_null(late_loss(run))},
                    {"eval_loss", or_null(figure_of(run, "eval_loss"))},
                    {"eval_score", or_null(figure_of(run, "eval_score"))},
                    {"tokens", std::llround(run.tokens)},
                    {"seconds", run.seconds},
                    {"best", comparison.best == rows.size()},
                    {"settings", settings}});
  }
  return {{"best", null_if_empty(comparison.best ? runs[*comparison.best].name : "")},
          {"metric", null_if_empty(comparison.metric)},
          {"runs", rows}};
}

std::string comparison_table(std::span<const RunHistory> runs) {
  constexpr size_t kMostKeys = 4;
  const Comparison comparison(runs);
  const auto keys = std::span(comparison.differing_keys).first(std::min(kMostKeys, comparison.differing_keys.size()));
  std::vector<std::vector<std::string>> rows = {
      {"", "Run", "Outcome", "Updates", "Loss", "Eval loss", "Score", "Tokens/s"}};
  rows[0].insert(rows[0].end(), keys.begin(), keys.end());
  for (const RunHistory& run : runs) {
    rows.push_back({comparison.best == rows.size() - 1 ? "*" : "", printable(run.name),
                    std::string(outcome_of(run.status)), format_count(updates_done(run)), shown(late_loss(run)),
                    shown(figure_of(run, "eval_loss")), shown(figure_of(run, "eval_score")),
                    run.seconds > 0 ? format_count(std::llround(run.tokens / run.seconds)) : "-"});
    for (const std::string& key : keys) rows.back().push_back(printable(shorten(setting_of(run, key), 30)));
  }
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("{:<{}}", row[i], i + 1 < row.size() ? widths[i] + (i == 0 ? 1 : 2) : 0);
    text += '\n';
  }
  if (const auto rest = std::span(comparison.differing_keys).subspan(keys.size()); !rest.empty())
    text += fmt::format("They also differ in {}.\n", printable(list_of(rest)));
  return comparison.verdict.empty() ? text : text + printable(comparison.verdict) + "\n";
}

}  // namespace trireme::report

#include "report/run_history.h"

#include <fmt/format.h>

#include <array>
#include <fstream>
#include <functional>
#include <limits>
#include <sstream>

#include "base/error.h"
#include "base/strings.h"

namespace trireme::report {
namespace {

// Returns how many lines could not be read. A last line with no end is still being written, and does not count.
int64_t for_each_record(const fs::path& file, const std::function<void(const Json&)>& take) {
  int64_t unreadable = 0;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    try {
      if (line.find_first_not_of(" \r") != std::string::npos) take(Json::parse(line, "", ""));
    } catch (const InputError&) {
      unreadable += stream.eof() ? 0 : 1;
    }
  }
  return unreadable;
}

struct MetricChart {
  const char* key;
  const char* title;
  const char* line = "";
};

constexpr auto kMetricCharts = std::to_array<MetricChart>({{"score", "Evaluation score"},
                                                           {"accuracy", "Accuracy"},
                                                           {"f1", "F1"},
                                                           {"mean_absolute_error", "Mean absolute error"},
                                                           {"margin", "Margin"},
                                                           {"reward_chosen", "Reward", "chosen"},
                                                           {"reward_rejected", "Reward", "rejected"},
                                                           {"reward", "Reward"},
                                                           {"completion_tokens", "Tokens in a completion"},
                                                           {"cut_short", "Share of replies cut short"},
                                                           {"kl", "KL from the starting model"}});

void add_metrics(RunHistory& run, const Json& record) {
  constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
  const int64_t step = record["step"].integer();
  const auto add = [&](Series& series, double value) {
    if (!series.steps.empty() && step <= series.steps.back()) record.fail("its step is out of order");
    series.steps.push_back(step);
    series.values.push_back(value);
  };
  const std::string event = record["event"].string();
  const std::string set = record["set"].string_or("");
  if (event == "eval") {
    if (record["loss"] || !record["score"]) add(run.evaluations[set], record["loss"].number_or(kMissing));
    run.last_evaluations.insert_or_assign(set, record);
  }
  for (const MetricChart& chart : kMetricCharts) {
    if (!record[chart.key]) continue;
    const char* title = chart.key == std::string_view("accuracy") && record["perplexity"] ? "Token accuracy"
                        : chart.key == std::string_view("accuracy") && record["margin"] ? "Share of pairs ranked right"
                                                                                        : chart.title;
    const std::string name =
        fmt::format("{} {}", event == "step" ? "" : (set.empty() ? "evaluation" : set), chart.line);
    add(run.more_charts[title][std::string(stripped(name))], record[chart.key].number());
  }
  if (event != "step") return;
  const double tokens = record["tokens"].number_or(0);
  const double seconds = record["seconds"].number_or(0);
  add(run.loss, record["loss"].number_or(kMissing));
  add(run.learning_rate, record["lr"].number_or(kMissing));
  add(run.gradient_norm, record["grad_norm"].number_or(kMissing));
  add(run.tokens_per_second, tokens / seconds);
  for (const auto& [series, key] : {std::pair{&run.expert_load, "expert_load_max"},
                                    {&run.idle_experts, "experts_idle"},
                                    {&run.balancing_loss, "balancing_loss"}}) {
    if (record[key]) add(*series, record[key].number());
  }
  run.tokens += tokens;
  run.seconds += seconds;
}

// job.yaml has a line per key, indented by two spaces a section.
std::map<std::string, std::string> settings_in(const std::string& job) {
  std::map<std::string, std::string> settings;
  std::vector<std::string> sections;
  std::istringstream lines(job);
  for (std::string line; std::getline(lines, line);) {
    const size_t indent = line.find_first_not_of(' ');
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    sections.resize(indent / 2);
    sections.push_back((sections.empty() ? "" : sections.back() + ".") + line.substr(indent, colon - indent));
    if (colon + 2 < line.size()) settings[sections.back()] = line.substr(colon + 2);
  }
  return settings;
}

Json object_in(const fs::path& file) {
  try {
    Json object = Json::read(file, "start the run again, or remove this file");
    if (object.is_object()) return object;
  } catch (const InputError&) {
    // The metrics are worth showing without it.
  }
  return Json::parse("{}", file.string(), "");
}

}  // namespace

RunHistory read_history(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_regular_file(folder / "metrics.jsonl", ignored) &&
      !fs::is_regular_file(folder / "status.json", ignored)) {
    throw InputError(folder.string(),
                     fs::is_directory(folder, ignored) ? "it holds no metrics.jsonl" : "it is not a folder",
                     "name the folder that a job had as its output");
  }
  RunHistory run{.name = fs::weakly_canonical(folder, ignored).filename().string(),
                 .folder = folder,
                 .status = object_in(folder / "status.json")};
  const Json fingerprints = object_in(folder / "record.json")["fingerprints"];
  run.training_data = fingerprints["the training data"].string_or("");
  run.evaluation_data = fingerprints["the evaluation data"].string_or("");
  if (fs::is_regular_file(folder / "job.yaml", ignored)) run.job = read_file(folder / "job.yaml");
  run.settings = settings_in(run.job);
  run.unreadable_lines = for_each_record(folder / "metrics.jsonl", [&](const Json& line) { add_metrics(run, line); });
  run.unreadable_lines += for_each_record(folder / "events.jsonl", [&](const Json& line) {
    if (!line["event"].string().empty() && line["time"].number() > 0) run.events.push_back(line);
  });
  return run;
}

}  // namespace trireme::report

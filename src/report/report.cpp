#include "report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/json_writer.h"
#include "base/wording.h"
#include "report/sections.h"

namespace trireme::report {
namespace {

constexpr const char* kStyle =
#include "style.css.inc"
    ;
constexpr const char* kScript =
#include "charts.js.inc"
    ;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
)";

// JSON in which nothing can end the script element that holds it.
std::string script_text(const JsonValue& value) {
  std::string safe;
  for (const char c : json_text(value)) safe += c == '<' ? std::string("\\u003c") : std::string(1, c);
  return safe;
}

// Steps that count up by one, as all but those of evaluations do, are given by the first.
JsonValue as_json(const Series& series) {
  // Five digits keep the page small.
  std::vector<double> values;
  for (const double value : series.values) values.push_back(std::strtod(fmt::format("{:.5g}", value).c_str(), nullptr));
  const std::vector<int64_t>& steps = series.steps;
  if (!steps.empty() && steps.back() - steps.front() + 1 == std::ssize(steps))
    return {{"first", steps.front()}, {"values", values}};
  return {{"steps", steps}, {"values", values}};
}

JsonValue as_json(const RunHistory& run) {
  JsonValue evaluations = JsonValue::array();
  for (const auto& [set, series] : run.evaluations) evaluations.push_back(JsonValue::array({set, as_json(series)}));
  JsonValue more = JsonValue::object();
  for (const auto& [title, lines] : run.more_charts) {
    for (const auto& [name, series] : lines) more[title].push_back(JsonValue::array({name, as_json(series)}));
  }
  std::vector<int64_t> resumes;
  for (const Json& event : run.events) {
    if (event["event"].string() == "resume") resumes.push_back(event["step"].integer_or(0));
  }
  return {{"name", run.name},
          {"loss", as_json(run.loss)},
          {"lr", as_json(run.learning_rate)},
          {"norm", as_json(run.gradient_norm)},
          {"speed", as_json(run.tokens_per_second)},
          {"load", as_json(run.expert_load)},
          {"idle", as_json(run.idle_experts)},
          {"balancing", as_json(run.balancing_loss)},
          {"evaluations", evaluations},
          {"more", more},
          {"resumes", resumes}};
}

Html page_of(Runs runs) {
  std::vector<std::string> names;
  JsonValue data = JsonValue::array();
  for (const RunHistory& run : runs) {
    names.push_back(run.name);
    data.push_back(as_json(run));
  }
  const std::string title = list_of(names, "and", 4);
  const Html body = element("h1", title) + summary_section(runs) +
                    element(R"(section id="charts")", element("noscript", "The charts need JavaScript.")) +
                    answers_section(runs) + data_section(runs) + differences_section(runs) +
                    element(R"(div class="pair")", memory_section(runs) + time_section(runs)) + events_section(runs) +
                    jobs_section(runs);
  return Html::trusted(kHead) + element("title", title + " · Trireme") + element("style", Html::trusted(kStyle)) +
         element("main", body) +
         element(R"(script id="runs" type="application/json")", Html::trusted(script_text(data))) +
         element("script", Html::trusted(kScript)) + Html::trusted("</html>\n");
}

}  // namespace

std::vector<RunHistory> read_runs(std::span<const fs::path> folders) {
  std::vector<RunHistory> runs;
  std::map<std::string, int> bearers;
  for (const fs::path& folder : folders) ++bearers[runs.emplace_back(read_history(folder)).name];
  for (size_t i = 0; i < runs.size(); ++i) {
    if (bearers[runs[i].name] > 1) runs[i].name = folders[i].string();
  }
  return runs;
}

void write_report(std::span<const RunHistory> runs, const fs::path& page) {
  write_file_atomically(page, page_of(runs).markup());
}

bool is_report(const fs::path& page) { return read_file(page).find(" · Trireme</title>") != std::string::npos; }

}  // namespace trireme::report

#include "report/sections.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <set>

#include "base/wording.h"
#include "report/comparison.h"

namespace trireme::report {
namespace {

using Rows = std::vector<std::vector<Html>>;

constexpr int kColours = 8;  // in style.css

Html section(const char* title, const Rows& rows, const Html& note = {}) {
  if (rows.size() < 2) return {};
  return element("section", element("h2", title) + table(rows) + (note.empty() ? note : element("p", note)));
}

Html label_of(Runs runs, const RunHistory& run) {
  return element(fmt::format(R"(span class="run c{}")", (&run - runs.data()) % kColours), run.name);
}

// `share` of the cell's width.
Html bar(const char* kind, double share) {
  const double percent = std::isfinite(share) ? std::clamp(100 * share, 0.0, 100.0) : 0;
  return element(fmt::format(R"(i class="{}" style="width:{:.1f}%")", kind, percent), {});
}

std::string last_of(const Series& series) {
  const auto last =
      std::find_if(series.values.rbegin(), series.values.rend(), [](double v) { return std::isfinite(v); });
  return last == series.values.rend() ? "–" : fmt::format("{:.4f}", *last);
}

std::string duration(double seconds) {
  return seconds < 10 ? fmt::format("{:.2f}s", seconds) : format_seconds(std::min(seconds, 1e12));
}

Html badge_of(const Json& ending) {
  const std::string outcome(outcome_of(ending));
  return element(
      outcome == "finished" ? R"(b class="good")" : (outcome == "failed" ? R"(b class="bad")" : R"(b class="unsure")"),
      outcome);
}

Html cause_of(const Json& ending) {
  if (!ending["cause"]) return {};
  return Html(": " + ending["cause"].string()) + element("small", ending["fix"].string_or(""));
}

std::vector<Json> ranks_of(const RunHistory& run) {
  return run.status["ranks"] ? run.status["ranks"].items() : std::vector<Json>();
}

Html describe(const Json& event) {
  const std::string& kind = event["event"].string();
  if (kind == "end") return badge_of(event) + cause_of(event);
  if (kind == "resume") return "resumed on " + count_of(event["ranks"].integer_or(1), "rank");
  if (kind == "save_failed") return element(R"(b class="bad")", "a save failed") + cause_of(event);
  if (kind != "slow_rank") return kind;
  return fmt::format("rank {} was busy {:.1f} times as long as its peers", event["rank"].integer_or(0),
                     event["ratio"].number_or(0));
}

// A line for each kind of thing that one of status.json's data sets lost.
Html left_out_of(const Json& set) {
  Html lines;
  const auto add = [&](const Json& count, std::string_view noun, std::string_view why) {
    if (count.integer_or(0) > 0) lines += element("div", fmt::format("{} {}", count_of(count.integer(), noun), why));
  };
  const Json left_out = set["left_out"];
  add(left_out["long_rows"], "row", "longer than data.max_length");
  add(set["truncated"], "sample", "truncated at data.max_length");
  add(left_out["bad_rows"], "row", "that could not be read");
  add(left_out["rows_labelled_false"], "row", "labelled false, or generated and then cut short or scored 0");
  add(left_out["rows_by_template"], "row", "for which data.template.row wrote nothing");
  add(left_out["empty_rows"], "row", "with nothing to learn");
  add(left_out["unjoined_tokens"], "token", "that filled no block");
  for (const std::string& what : left_out["by_chat_template"].keys())
    add(left_out["by_chat_template"][what], "row", "in which the chat template left out " + what);
  std::vector<std::string> fields;
  for (const Json& field : left_out["fields"].items()) fields.push_back(field.string());
  if (!fields.empty()) lines += element("div", "unread fields: " + list_of(fields));
  return lines.empty() ? "nothing" : lines;
}

std::string time_of(const Json& event) {
  const auto time = static_cast<std::time_t>(std::min(event["time"].number(), 1e11));
  std::tm t{};
  ::gmtime_r(&time, &t);
  return fmt::format("{}-{:02}-{:02} {:02}:{:02}:{:02}", t.tm_year + 1900, t.tm_mon + 1, t.tm_mday, t.tm_hour, t.tm_min,
                     t.tm_sec);
}

}  // namespace

Html summary_section(Runs runs) {
  Rows rows = {{"Run", "Outcome", "Updates", "Loss", "Evaluation", "Tokens", "In updates", "Tokens/s"}};
  const Comparison comparison(runs);
  Html notes = comparison.verdict.empty() ? Html() : element("p", comparison.verdict);
  for (const RunHistory& run : runs) {
    const int64_t done = run.loss.steps.empty() ? 0 : run.loss.steps.back();
    Html evaluations;
    for (const auto& [set, series] : run.evaluations) evaluations += element("div", last_of(series) + " " + set);
    for (const auto& [set, record] : run.last_evaluations) {
      if (record["score"]) evaluations += element("div", fmt::format("score {:.4g} {}", record["score"].number(), set));
    }
    rows.push_back(
        {label_of(runs, run) + (comparison.best == rows.size() - 1 ? element(R"(b class="good")", " best") : Html()),
         badge_of(run.status), format_count(done) + " of " + format_count(run.status["updates"].integer_or(done)),
         last_of(run.loss), evaluations.empty() ? "–" : evaluations, format_count(std::llround(run.tokens)),
         duration(run.seconds), run.seconds > 0 ? format_count(std::llround(run.tokens / run.seconds)) : "–"});
    if (run.status["cause"]) notes += element(R"(p class="cause")", label_of(runs, run) + cause_of(run.status));
    if (run.unreadable_lines > 0) {
      notes += element(R"(p class="cause")",
                       label_of(runs, run) + (": " + count_of(run.unreadable_lines, "line") + " could not be read"));
    }
  }
  return element("section", table(rows) + notes);
}

Html answers_section(Runs runs) {
  Rows rows = {{"Run", "Prompt", "Response", "Score"}};
  for (const RunHistory& run : runs) {
    for (const auto& [set, record] : run.last_evaluations) {
      for (const Json& answer : record["answers"].is_array() ? record["answers"].items() : std::vector<Json>()) {
        rows.push_back({label_of(runs, run) + " " + set, element(R"(div class="said")", answer["prompt"].string_or("")),
                        element(R"(div class="said")", answer["response"].string_or("")),
                        fmt::format("{:g}", answer["score"].number_or(0))});
      }
    }
  }
  return section("Answers in the last evaluation", rows);
}

Html data_section(Runs runs) {
  Rows rows = {{"Run", "Set", "Rows", "Samples", "Tokens", "Left out"}};
  for (const RunHistory& run : runs) {
    for (const Json& set : run.status["data"] ? run.status["data"].items() : std::vector<Json>()) {
      rows.push_back({label_of(runs, run), element("code", set["key"].string()), format_count(set["rows"].integer()),
                      format_count(set["samples"].integer()), format_count(set["tokens"].integer()), left_out_of(set)});
    }
  }
  return section("Data", rows);
}

Html differences_section(Runs runs) {
  Rows rows = {{"Key"}};
  for (const RunHistory& run : runs) rows[0].push_back(label_of(runs, run));
  const Comparison comparison(runs);
  for (const std::string& key : comparison.differing_keys) {
    std::vector<Html>& row = rows.emplace_back(1, element("code", key));
    for (const RunHistory& run : runs) {
      const auto found = run.settings.find(key);
      row.push_back(found == run.settings.end() ? "–" : element("code", shorten(found->second, 200)));
    }
  }
  return section("Settings that differ", rows);
}

Html memory_section(Runs runs) {
  struct Use {
    Html run;
    std::string where;
    int64_t planned;
    int64_t real;
  };
  std::vector<Use> uses;
  int64_t most = 1;
  for (const RunHistory& run : runs) {
    for (const Json& rank : ranks_of(run)) {
      for (const auto& [place, planned, real] : {std::array{"host", "planned_host_bytes", "peak_resident_bytes"},
                                                 std::array{"device", "planned_device_bytes", "device_bytes_in_use"}}) {
        if (rank[planned].integer_or(0) <= 0) continue;
        uses.push_back({label_of(runs, run), fmt::format("{}, {}", rank["rank"].integer(), place),
                        rank[planned].integer(), rank[real].integer_or(0)});
        most = std::max({most, uses.back().planned, uses.back().real});
      }
    }
  }
  Rows rows = {{"Run", "Rank", "Planned", "Peak", ""}};
  const auto share = [&](int64_t bytes) { return static_cast<double>(bytes) / static_cast<double>(most); };
  for (const Use& use : uses) {
    rows.push_back(
        {use.run, use.where, format_bytes(use.planned), format_bytes(use.real),
         element(R"(div class="bars over")", bar("pale", share(use.planned)) + bar("solid", share(use.real)))});
  }
  return section("Memory", rows, "The pale bar is the plan, and the solid one the peak.");
}

Html time_section(Runs runs) {
  Rows rows = {{"Run", "Rank", "Busy", "Waiting", ""}};
  for (const RunHistory& run : runs) {
    for (const Json& rank : ranks_of(run)) {
      if (!rank["busy_seconds"]) continue;
      const double busy = rank["busy_seconds"].number();
      const double waiting = rank["waiting_seconds"].number_or(0);
      rows.push_back({label_of(runs, run), std::to_string(rank["rank"].integer()), duration(busy), duration(waiting),
                      element(R"(div class="bars")",
                              bar("solid", busy / (busy + waiting)) + bar("pale", waiting / (busy + waiting)))});
    }
  }
  return section("Time per rank", rows,
                 "In the updates since the last resume. The pale part is spent waiting for other ranks.");
}

Html events_section(Runs runs) {
  Rows rows = {{"Run", "Time (UTC)", "Update", "Event"}};
  for (const RunHistory& run : runs) {
    for (const Json& event : run.events) {
      if (event["event"].string() == "checkpoint") continue;
      rows.push_back({label_of(runs, run), time_of(event), format_count(event["step"].integer_or(0)), describe(event)});
    }
  }
  return section("Restarts and faults", rows);
}

Html jobs_section(Runs runs) {
  Html jobs;
  for (const RunHistory& run : runs) {
    if (!run.job.empty()) jobs += element("details", element("summary", label_of(runs, run)) + element("pre", run.job));
  }
  return jobs.empty() ? jobs : element("section", element("h2", "The resolved job") + jobs);
}

}  // namespace trireme::report

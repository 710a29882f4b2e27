#include "cli/doctor_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/json_writer.h"
#include "base/wording.h"
#include "diagnose/doctor.h"
#include "train/rank_device.h"

namespace trireme {
namespace {

const char* word_for(Check::State state) { return std::array{"ok", "warning", "failed"}[static_cast<int>(state)]; }

std::string as_json(const Examination& result) {
  JsonValue checks = JsonValue::array();
  for (const Check& check : result.checks) {
    checks.push_back({{"name", check.name},
                      {"status", word_for(check.state)},
                      {"finding", check.finding},
                      {"fix", null_if_empty(check.fix)},
                      {"ranks", check.ranks.empty() ? JsonValue() : JsonValue(check.ranks)}});
  }
  const auto as_list = [&](const std::vector<Link>& links) {
    JsonValue items = JsonValue::array();
    for (const Link& link : links) {
      items.push_back({{"from", result.hosts[link.from]},
                       {"to", result.hosts[link.to]},
                       {"bytes_per_second", link.bytes_per_second},
                       {"seconds", link.seconds}});
    }
    return items;
  };
  return json_line({{"passed", result.has_passed()},
                    {"ranks", result.hosts.size()},
                    {"gpus", result.gpus},
                    {"hosts", result.hosts},
                    {"checks", checks},
                    {"links", as_list(result.links)},
                    {"gpu_links", as_list(result.gpu_links)}});
}

std::string name_ranks(const Check& check, const Examination& result) {
  if (check.ranks.empty()) return "";
  if (check.state == Check::State::kOk) return fmt::format("on {}: ", count_of(std::ssize(check.ranks), "rank"));
  std::vector<std::string> ranks;
  std::vector<std::string> hosts;
  for (const int rank : check.ranks) {
    ranks.push_back(std::to_string(rank));
    if (std::ranges::count(hosts, result.hosts[rank]) == 0) hosts.push_back(result.hosts[rank]);
  }
  return fmt::format("rank{} {} on {}: ", ranks.size() > 1 ? "s" : "", list_of(ranks, "and", 8),
                     list_of(hosts, "and", 8));
}

std::string as_text(const Examination& result) {
  const std::string margin(24, ' ');
  std::string text;
  for (const Check& check : result.checks) {
    text += fmt::format("{:<9}{:<15}{}", word_for(check.state), check.name, name_ranks(check, result));
    for (const char byte : check.finding) text += byte == '\n' ? "\n" + margin : std::string(1, byte);
    text += check.fix.empty() ? "\n" : fmt::format("\n{}fix: {}\n", margin, check.fix);
  }
  const auto failures = std::ranges::count(result.checks, Check::State::kFailed, &Check::state);
  const auto warnings = std::ranges::count(result.checks, Check::State::kWarning, &Check::state);
  text += failures > 0 ? count_of(failures, "check") + " failed" : "all checks passed";
  return printable(text + (warnings > 0 ? ", with " + count_of(warnings, "warning") : "") + "\n");
}

DoctorResult present(const Arguments& arguments, const Examination& result) {
  return {arguments.json ? as_json(result) : as_text(result), result.has_passed()};
}

Examinee this_process(const Arguments& arguments) {
  return {host_name(), version(), expand_home(arguments.doctor.folder)};
}

}  // namespace

DoctorResult examine_ranks(const Arguments& arguments, const Ranks& ranks) {
  Examination result = examine(ranks.world(), this_process(arguments));
  try {
    const RankDevice on(Job(), ranks);
    examine_device(ranks.world(), {on.device(), on.world()}, arguments.doctor.self_test, result);
  } catch (const SharedError& refusal) {
    result.checks.push_back({"device", Check::State::kFailed, refusal.what(), refusal.remedy()});
  }
  return present(arguments, result);
}

DoctorResult examine_alone(const Arguments& arguments, const Error& why_not_joined) {
  return present(arguments, examine_unjoined(this_process(arguments), why_not_joined));
}

}  // namespace trireme

#include "diagnose/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "diagnose/explain/causes.h"
#include "diagnose/explain/event_facts.h"
#include "diagnose/explain/follow_ons.h"
#include "diagnose/explain/log_scan.h"
#include "diagnose/explain/run_record.h"
#include "diagnose/explain/signature_matcher.h"
#include "diagnose/explain/verdict.h"

namespace trireme {
namespace {

using namespace diagnose;

constexpr size_t kMostSurvived = 3;

void add_line(std::vector<LogLine>& lines, const std::string& file, const Quote& quote) {
  const auto is_same = [&](const LogLine& line) { return line.number == quote.line && line.file == file; };
  if (!quote.text.empty() && std::ranges::none_of(lines, is_same)) lines.push_back({file, quote.line, quote.text});
}

std::vector<LogLine> quote(const Verdict& verdict, const Findings& findings) {
  std::vector<LogLine> lines;
  for (const Event* event : verdict.evidence) {
    const std::string& file = findings.streams[event->stream].file;
    add_line(lines, file, event->before);
    add_line(lines, file, event->quote);
    // Of an error that has no name, the place in the code is the best that can be said.
    if (verdict.cause == kUnknown) add_line(lines, file, event->frame);
    const std::string& text = event->quote.text;
    const bool goes_on =
        text.ends_with(':') || text.ends_with(": ") || event->after.text.find("exitcode  :") != std::string::npos;
    if (goes_on) add_line(lines, file, event->after);
  }
  return lines;
}

Explanation explain_logs(std::span<const LogFile> logs) {
  Findings findings = scan_logs(logs);
  interpret_events(findings);
  for (Stream& stream : findings.streams) mark_follow_ons(stream);
  const Verdict verdict = judge(findings);
  const Cause& cause = cause_named(verdict.cause);

  Explanation explanation{.cause = std::string(cause.id),
                          .is_probable = verdict.is_probable,
                          .summary = fmt::format("{}{}{}{}", verdict.is_probable ? "probably " : "", cause.summary,
                                                 verdict.note.empty() ? "" : "; ", verdict.note),
                          .ranks = {verdict.ranks.begin(), verdict.ranks.end()},
                          .evidence = quote(verdict, findings),
                          .fix = std::string(cause.fix)};
  if (!verdict.evidence.empty() && !verdict.evidence.front()->own_fix.empty()) {
    const Event& own = *verdict.evidence.front();
    explanation.summary = own.quote.text.substr(own.body + std::string_view("error: ").size());
    if (!own.own_fix.ends_with(':')) explanation.fix = own.own_fix;  // or else a list follows it
  }
  for (const Event* event : verdict.survived) {
    if (explanation.survived.size() < kMostSurvived)
      add_line(explanation.survived, findings.streams[event->stream].file, event->quote);
  }
  return explanation;
}

const Signature* signature_in(const std::string& sentence) {
  SignatureMatcher matcher;
  const Match* best = nullptr;
  for (const Match& match : matcher.find(sentence)) {
    if (match.role > Role::kPeerLost) continue;
    if (best == nullptr || std::pair(match.role, match.pattern) < std::pair(best->role, best->pattern)) best = &match;
  }
  return best != nullptr ? best->signature : nullptr;
}

// The run saw what happened to its ranks, but not always why: only the scheduler and the kernel know that.
Explanation complete(RunRecord record, const Explanation& from_logs) {
  Explanation& own = record.explanation;
  const Signature* signature = signature_in(own.summary);
  // A run gives one id to every SIGKILL, and one to every error of the network. Its sentence may say more.
  const bool names_a_cause = signature != nullptr && signature->role <= Role::kCauseEvenAsWarning;
  if (own.cause.empty() || (own.cause == "host-oom-kill" && signature != nullptr) ||
      (own.cause == "peer-lost" && names_a_cause))
    own.cause = signature != nullptr ? signature->cause : kUnknown;
  own.is_probable = signature != nullptr && signature->role == Role::kSign;
  if (own.fix.empty() && own.cause != kNoFailure) own.fix = cause_named(own.cause).fix;

  const std::string& reason = from_logs.cause;
  const bool explains_kill = own.cause == "host-oom-kill" && reason.ends_with("oom-kill") && !from_logs.is_probable &&
                             (own.is_probable || reason != own.cause);
  const bool explains_signal = own.cause == "launcher-teardown" && reason.starts_with("slurm-");
  if (explains_kill || explains_signal) {
    own.cause = reason;
    own.is_probable = false;
    own.evidence.insert(own.evidence.end(), from_logs.evidence.begin(), from_logs.evidence.end());
  }
  return std::move(own);
}

}  // namespace

Explanation explain(std::span<const std::string> paths) {
  std::optional<RunRecord> record;
  std::vector<LogFile> logs;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    std::optional<RunRecord> another = read_run_record(path);
    if (another && record && !fs::equivalent(another->folder, record->folder)) {
      throw InputError(path, fmt::format("this and {} are different runs", record->folder.string()),
                       "explain one at a time");
    }
    const std::vector<LogFile> found = find_logs(another ? another->folder : fs::path(path));
    if (found.empty() && !another)
      throw InputError(path, "the folder holds no logs",
                       "name the files, or a folder with .log, .out, .err or .txt files");
    for (const LogFile& log : found) {
      if (seen.insert(log.path.lexically_normal()).second) logs.push_back(log);
    }
    if (another) record = std::move(another);
  }

  Explanation from_logs = explain_logs(logs);
  if (!record || (!record->has_ended && from_logs.cause != kNoFailure)) return from_logs;
  return complete(*std::move(record), from_logs);
}

}  // namespace trireme

#include "diagnose/explain/timeouts.h"

#include <fmt/format.h>

#include <map>

#include "base/wording.h"
#include "diagnose/explain/event_facts.h"
#include "diagnose/explain/event_selection.h"

namespace trireme::diagnose {
namespace {

constexpr int kMostRanks = 1 << 20;
constexpr int kEarlySequence = 10;  // building a model takes a few collectives before the first step

// The first collective in which a rank timed out.
struct Stuck {
  const Event* event;
  int sequence;
  std::string op;    // empty where ranks differ by design
  std::string size;  // empty in old releases, and where the line was cut
};

std::map<int, Stuck> stuck_ranks(const Events& timeouts) {
  static const Regex kWork(
      R"(timeout: WorkNCCL\(SeqNum=(?<sequence>\d+), OpType=(?<op>\w+),(?: NumelIn=(?<size>\d+),)?)");
  std::map<int, Stuck> stuck;
  for (const Event* event : timeouts) {
    const Message message(*event);
    const auto work = message.find_near(kWork, 0);
    if (!work || event->who.rank == kNobody) continue;
    const std::string_view op = work->text("op");
    const bool is_pairwise = op == "SEND" || op == "RECV" || op == "COALESCED" || op.starts_with("ALLTOALL");
    stuck.try_emplace(event->who.rank, Stuck{event, work->number("sequence").value_or(kMostRanks),
                                             std::string(is_pairwise ? "" : op), std::string(work->text("size"))});
  }
  return stuck;
}

std::set<int> silent_ranks(const Events& events, const Events& timeouts, const Findings& findings) {
  static const Regex kAbsent(R"(Ranks? (?<rank>\d+) failed to pass monitoredBarrier)");
  const Message first(*timeouts.front());
  if (const auto absent = first.find(kAbsent); absent && absent->number("rank")) return {*absent->number("rank")};
  const std::set<int> heard = ranks_of(timeouts);
  if (heard.empty()) return {};

  int64_t world = findings.job.world_size;
  std::set<int> pids;
  for (const Event* event : events) {
    world = std::max<int64_t>(world, event->who.rank + 1);
    if (event->pid && (event->role == Role::kSignalled || event->exit_code)) pids.insert(*event->pid);
  }
  for (const Stream& stream : findings.streams) world = std::max<int64_t>(world, stream.who.rank + 1);
  if (!findings.job.has_several_hosts) world = std::max<int64_t>(world, std::ssize(pids));

  std::set<int> silent;
  for (int rank = 0; rank < std::min<int64_t>(world, kMostRanks); ++rank) {
    if (!heard.contains(rank)) silent.insert(rank);
  }
  return silent;
}

// Ranks of different groups may rightly be in different calls, so unless the sequence numbers are equal too, it
// takes the word of all ranks.
std::optional<Verdict> find_mismatch(const std::map<int, Stuck>& stuck, bool all_were_heard) {
  const bool has_sizes = std::ranges::none_of(stuck, [](const auto& entry) { return entry.second.size.empty(); });
  std::map<std::string, Events> by_call;
  std::map<int, std::set<std::string>> by_sequence;
  bool is_certain = false;
  for (const auto& [rank, one] : stuck) {
    if (one.op.empty()) continue;
    const std::string call = has_sizes ? one.op + " of " + one.size : one.op;
    by_call[call].push_back(one.event);
    by_sequence[one.sequence].insert(call);
    is_certain |= by_sequence[one.sequence].size() > 1;
  }
  if (by_call.size() < 2 || (!is_certain && !all_were_heard)) return std::nullopt;

  const auto count = [](const auto& entry) { return entry.second.size(); };
  const auto fewest = std::ranges::min_element(by_call, {}, count);
  auto most = std::ranges::max_element(by_call, {}, count);
  if (most == fewest) ++most;
  Verdict verdict{.cause = "collective-mismatch",
                  .is_probable = !is_certain,
                  .note = fmt::format("rank {} was in {} and rank {} in {}", fewest->second[0]->who.rank, fewest->first,
                                      most->second[0]->who.rank, most->first),
                  .evidence = {fewest->second[0], most->second[0]}};
  if (by_call.size() == 2 && count(*most) > count(*fewest)) verdict.ranks = ranks_of(fewest->second);
  return verdict;
}

// By custom, rank 0 prints what has no label.
std::optional<Verdict> find_slow_rank(const Events& events, const Event& timeout, const std::set<int>& silent) {
  for (const Event* work : those(events, with_role(Role::kSoloWork))) {
    const bool shares_the_line = work->stream == timeout.stream && work->position == timeout.position;
    const int rank =
        work->who.rank != kNobody && !shares_the_line ? work->who.rank : (silent.size() == 1 ? *silent.begin() : 0);
    if (!silent.contains(rank)) continue;
    return Verdict{
        .cause = "slow-rank-timeout",
        .is_probable = true,
        .note = fmt::format("rank {} reported no timeout, and the last line before it is about such work", rank),
        .evidence = {work, &timeout},
        .ranks = {rank}};
  }
  return std::nullopt;
}

bool is_stuck_at_once(const std::map<int, Stuck>& stuck, const Findings& findings) {
  return stuck.size() > 1 && !findings.job.has_several_hosts &&
         std::ranges::all_of(stuck, [](const auto& entry) { return entry.second.sequence <= kEarlySequence; }) &&
         std::ranges::all_of(findings.streams, [](const Stream& stream) { return !stream.has_trained; });
}

// PyTorch has every rank say how far it came. One that is behind all others never made the call.
const Event* find_laggard(const Events& events) {
  static const Regex kEnqueued(R"([Ll]ast enqueued (?:NCCL )?work: (?<count>-?\d+))");
  std::map<int, Events> by_count;
  for (const Event* event : events) {
    const Message message(*event);
    const auto found = message.find(kEnqueued);
    if (found && event->who.rank != kNobody) by_count[found->number("count").value_or(0)].push_back(event);
  }
  return by_count.size() > 1 && ranks_of(by_count.begin()->second).size() == 1 ? by_count.begin()->second[0] : nullptr;
}

}  // namespace

Verdict judge_timeouts(const Events& events, const Findings& findings) {
  const auto is_of_timeout = [](const Event& event) { return event.cause == "collective-timeout"; };
  const Events timeouts = those(events, with_role(Role::kTimeout));
  const Event& first = *earliest(timeouts.empty() ? events : timeouts, is_of_timeout);
  const std::map<int, Stuck> stuck = stuck_ranks(timeouts);
  const std::set<int> silent = timeouts.empty() ? std::set<int>() : silent_ranks(events, timeouts, findings);

  if (auto verdict = find_mismatch(stuck, silent.empty())) return *std::move(verdict);
  if (auto verdict = find_slow_rank(events, first, silent)) return *std::move(verdict);
  if (silent.empty() && is_stuck_at_once(stuck, findings)) {
    return {.cause = "p2p-hang",
            .is_probable = true,
            .note = "all ranks of one host timed out in one of their first collectives",
            .evidence = {&first}};
  }

  Verdict verdict{.cause = "collective-timeout", .evidence = {&first}};
  if (silent.size() == 1) {
    verdict.ranks = silent;
    verdict.note = fmt::format("only rank {} reported no timeout", *silent.begin());
  } else if (const Event* laggard = find_laggard(those(events, is_of_timeout))) {
    verdict.ranks = {laggard->who.rank};
    verdict.note = fmt::format("rank {} had issued fewer collectives than the others", laggard->who.rank);
    verdict.evidence.push_back(laggard);
  } else if (!silent.empty()) {
    std::vector<std::string> names;
    for (const int rank : silent) names.push_back(std::to_string(rank));
    verdict.note = fmt::format("it holds no timeout of ranks {}", list_of(names));
  }
  return verdict;
}

}  // namespace trireme::diagnose

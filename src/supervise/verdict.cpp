#include "supervise/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/wording.h"

namespace trireme {
namespace {

using enum Finding::Kind;

std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return (ranks.size() == 1 ? "rank " : "ranks ") + list_of(numbers, "and", 8);
}

class Wording {
 public:
  Wording(const FailureDetector& detector, int rank)
      : detector_(detector), all_(detector.rank_states()), rank_(rank), it_(all_[rank]) {}

  Ending reported(Ending ending) const {
    if (all_.size() > 1 && ending.status != ExitStatus::kStopped)
      ending.cause = fmt::format("{}, {}: {}", who(), when(), ending.cause);
    return ending;
  }

  Ending lost() const {
    if (it_.crash == 0 || (!it_.crash && it_.beat.activity.starts_with("starting"))) {
      return fault(cause::kCrashed, fmt::format("{} exited {}", who(), when()),
                   "a library ended it; read its message above, and run `trireme doctor` in the same way");
    }
    if (it_.crash) {
      return fault(cause::kCrashed, fmt::format("{} crashed with {} {}", who(), signal_name(*it_.crash), when()),
                   fmt::format("{}; if it crashes again, run `trireme doctor` on that host, and report it",
                               kResumesFromCheckpoint));
    }
    const std::optional<int64_t> kills = new_oom_kills();
    const std::string what = fmt::format("{} was killed (SIGKILL) {}{}", who(), when(), memory(kills));
    if (kills > 0) {
      return fault(
          cause::kOutOfMemory, what,
          "it ran out of memory: ask for more, or put fewer ranks on the host; `trireme plan` shows what it needs");
    }
    return fault(
        kills ? cause::kKilled : cause::kOutOfMemory, what,
        fmt::format("find out what killed it ({}); {}",
                    kills ? "a user, the scheduler or a daemon" : "a user, the scheduler, or the kernel for memory",
                    kResumesFromCheckpoint));
  }

  Ending silent(double seconds) const {
    const bool stopped = it_.hello->process.state() == ProcessId::State::kStopped;
    return fault(cause::kSilent,
                 fmt::format("{} {} {}, and has been silent for {}", who(),
                             stopped ? "froze (SIGSTOP)" : "froze or was cut off", when(), format_seconds(seconds)),
                 fmt::format("check that host and its network; {}", kResumesFromCheckpoint));
  }

  Ending isolated(double seconds) const {
    return fault(
        cause::kSilent,
        fmt::format("{} was cut off {}: it has heard no other host for {}", who(), when(), format_seconds(seconds)),
        fmt::format("check that host's network; {}", kResumesFromCheckpoint));
  }

  Ending absent(double seconds) const {
    return fault(cause::kSilent, fmt::format("{} has not started after {}", who(), format_seconds(seconds)),
                 "check the launcher and the host's load with `trireme doctor`");
  }

  Ending stalled(double seconds) const {
    return fault(cause::kStalled,
                 fmt::format("{} stalled {}: it is alive, but has made no progress for {}", who(), when(),
                             format_seconds(seconds)),
                 fmt::format("check its disk, its output and its device, or raise train.stall_timeout; {}",
                             kResumesFromCheckpoint));
  }

  Ending deadlock(double seconds) const {
    return fault(cause::kDeadlock,
                 fmt::format("every rank waits, and no data has moved for {}; the first to stop was {}, {}, in {}",
                             format_seconds(seconds), who(), when(), with_article(it_.beat.waiting_in)),
                 fmt::format("check the network between the hosts with `trireme doctor`; {}", kResumesFromCheckpoint));
  }

  Ending mismatch(const std::string& calls) const {
    return {ExitStatus::kFault,
            cause::kMismatch,
            fmt::format("ranks issued different collectives {}; one is {}{}", when(), who(), calls),
            "run one build and one job on all hosts; if you do, please report it with the job file",
            rank_,
            false};
  }

 private:
  static std::string with_article(const std::string& call) { return (call.starts_with('a') ? "an " : "a ") + call; }

  std::string who() const { return fmt::format("rank {}{}", rank_, it_.hello ? " on " + it_.hello->host : ""); }

  // Ranks keep in step, so the others' later reports tell where a rank was better than its own last one.
  std::string when() const {
    const int64_t done = updates_done(detector_);
    if (it_.beat.activity.empty() || it_.beat.updates < done) return fmt::format("in update {}", done + 1);
    return fmt::format("while {}, {} update {}", it_.beat.activity, done > 0 ? "after" : "before",
                       std::max<int64_t>(done, 1));
  }

  std::string others() const {
    std::map<std::string, std::vector<int>> by_state;
    for (int rank = 0; rank < std::ssize(all_); ++rank) {
      const rank_report::Heartbeat& beat = all_[rank].beat;
      if (rank == rank_ || !all_[rank].hello) continue;
      std::string state = beat.activity.empty() ? "computing" : beat.activity;
      if (!beat.waiting_in.empty()) state = "waiting in " + with_article(beat.waiting_in);
      if (detector_.is_silent(rank)) state = "silent too";
      by_state[state].push_back(rank);
    }
    std::vector<std::pair<std::string, std::vector<int>>> groups(by_state.begin(), by_state.end());
    std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.second.size(); });
    std::string text;
    for (size_t i = 0; i < std::min<size_t>(groups.size(), 6); ++i)
      text += fmt::format("\n  {} {} {}", name_ranks(groups[i].second), groups[i].second.size() == 1 ? "was" : "were",
                          groups[i].first);
    return text;
  }

  // A dead rank cannot read its cgroup's count, but the living on its host can.
  std::optional<int64_t> new_oom_kills() const {
    std::optional<int64_t> most;
    for (const RankState& other : all_) {
      if (other.lost || !other.hello || other.hello->host != it_.hello->host || !other.hello->oom_kills ||
          !other.beat.oom_kills)
        continue;
      most = std::max(most, std::optional(*other.beat.oom_kills - *other.hello->oom_kills));
    }
    const bool is_here = it_.hello->process.state() != ProcessId::State::kElsewhere;
    // Their last reports may be older than the kill.
    if (const auto now = is_here && it_.hello->oom_kills ? oom_kills() : std::nullopt)
      most = std::max(most, std::optional(*now - *it_.hello->oom_kills));
    return most;
  }

  std::string memory(std::optional<int64_t> kills) const {
    const MemoryLimit& limit = it_.hello->memory_limit;
    std::string text;
    if (it_.beat.resident_bytes > 0) text += "; it last used " + format_bytes(it_.beat.resident_bytes) + " of memory";
    if (limit.bytes > 0) text += fmt::format("; {} is {}", limit.source, format_bytes(limit.bytes));
    if (kills) text += fmt::format("; its cgroup counts {} in this run", count_of(*kills, "OOM kill"));
    return text;
  }

  Ending fault(const char* id, const std::string& cause, std::string remedy) const {
    return {ExitStatus::kFault, id, cause + others(), std::move(remedy), rank_, true};
  }

  const FailureDetector& detector_;
  const std::vector<RankState>& all_;
  int rank_;
  const RankState& it_;
};

// Between two hosts, nobody can tell which is at fault.
bool is_isolated(const FailureDetector& detector, int own_rank) {
  const std::vector<RankState>& all = detector.rank_states();
  std::set<std::string> unheard;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (!all[rank].hello || !all[own_rank].hello || all[rank].hello->host == all[own_rank].hello->host) continue;
    if (!detector.is_silent(rank)) return false;
    unheard.insert(all[rank].hello->host);
  }
  return unheard.size() > 1;
}

}  // namespace

Ending verdict_of(const FailureDetector& detector, std::optional<int> own_rank) {
  const Finding& finding = *detector.finding();
  if (finding.kind == kSilent && own_rank && is_isolated(detector, *own_rank))
    return Wording(detector, *own_rank).isolated(finding.seconds);
  const Wording wording(detector, finding.rank);
  switch (finding.kind) {
    case kReported: return wording.reported(finding.reported);
    case kSilent: return wording.silent(finding.seconds);
    case kAbsent: return wording.absent(finding.seconds);
    case kStalled: return wording.stalled(finding.seconds);
    case kDeadlock: return wording.deadlock(finding.seconds);
    case kMismatch: return wording.mismatch(finding.reported.cause);
    case kLost: break;
  }
  Ending ending = wording.lost();
  // A launcher that stops a job signals every rank, and kills them soon after.
  const RankState& lost = detector.rank_states()[finding.rank];
  const bool all_were_asked =
      std::ranges::all_of(detector.rank_states(), [](const RankState& each) { return each.beat.signal != 0; });
  return all_were_asked && !lost.crash ? *verdict_if_killed_now(detector) : ending;
}

std::optional<Ending> verdict_if_killed_now(const FailureDetector& detector) {
  const auto asked =
      std::ranges::find_if(detector.rank_states(), [](const RankState& each) { return each.beat.signal != 0; });
  if (asked == detector.rank_states().end()) return std::nullopt;
  return Ending{ExitStatus::kFault,
                cause::kSignal,
                fmt::format("stopped by {} in update {}, and killed before it had saved",
                            signal_name(asked->beat.signal), updates_done(detector) + 1),
                fmt::format("allow more time after the signal; mpirun allows a second, so send it SIGUSR1 instead; {}",
                            kResumesFromCheckpoint),
                static_cast<int>(asked - detector.rank_states().begin()),
                true};
}

int64_t updates_done(const FailureDetector& detector) {
  int64_t most = 0;
  for (const RankState& state : detector.rank_states()) most = std::max(most, state.beat.updates);
  return most;
}

}  // namespace trireme

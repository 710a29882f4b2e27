#include "diagnose/explain/event_facts.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <set>

#include "diagnose/explain/causes.h"
#include "diagnose/explain/job_shape.h"

namespace trireme::diagnose {
namespace {

std::optional<int> signal_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, int>, 7> kSignals = {
      {{"KILL", 9}, {"BUS", 7}, {"SEGV", 11}, {"ABRT", 6}, {"ILL", 4}, {"FPE", 8}, {"TERM", 15}}};
  const auto* found = std::ranges::find(kSignals, name, &std::pair<std::string_view, int>::first);
  return found != kSignals.end() ? std::optional(found->second) : std::nullopt;
}

// The prefix of such a line is the launcher's own, so only its text says which process ended.
void read_exit(Event& event) {
  static const std::array kReports = {
      Regex(R"(failed \(exitcode: (?<code>-?\d+)\)(?: local_rank: (?<local>\d+)(?: \(pid: (?<pid>\d+))?)?)"),
      Regex(R"(rank : (?<rank>\d+) \(local_rank: (?<local>\d+)\).{0,80}?exitcode : (?<code>-?\d+) \(pid: (?<pid>\d+))"),
      Regex(R"(exits with return code = (?<code>-?\d+))"),
      Regex(R"(Rank (?<rank>\d+) crashed with exit code (?<code>-?\d+))"),
      Regex(R"((?:rank: (?<rank>\d+)\] )?Child process with PID (?<pid>\d+) terminated with code (?<code>-?\d+))"),
      Regex(R"(process (?<local>\d+) terminated with (?:signal SIG(?<name>[A-Z]+)|exit code (?<code>\d+)))"),
      Regex(R"((?:process rank (?<task>\d+) with PID.{0,100}?)?exited on signal (?<signal>\d+))"),
      Regex(R"(Process name: \[.{0,80}?,(?<task>\d+)\] Exit code: (?<code>\d+))"),
      Regex(R"((?:KILLED BY SIGNAL:|EXIT STRING:.{0,40}?\(signal) (?<signal>\d+))"),
      Regex(R"(died with <Signals\.SIG(?<name>[A-Z]+))"),
      Regex(R"((?:task (?<task>\d+): )?Exited with exit code (?<code>\d+))"),
      Regex(R"(MPI_ABORT was invoked on rank (?<task>\d+).{0,120}?[Ee]rrorcode:? (?<code>\d+))")};
  const Message message(event);
  for (const Regex& report : kReports) {
    const auto found = message.find(report);
    if (!found) continue;
    const auto signal = found->text("name").empty() ? found->number("signal") : signal_named(found->text("name"));
    event.exit_code = signal ? std::optional(-*signal) : found->number("code");
    if (event.exit_code > 128 && event.exit_code <= 128 + SIGTERM) event.exit_code = 128 - *event.exit_code;
    event.pid = found->number("pid");
    event.who = {found->number("rank").value_or(kNobody), found->number("local").value_or(kNobody),
                 found->number("task").value_or(event.who.task)};
    return;
  }
}

// `stopped` holds the processes that the launcher itself had signalled.
void classify_exit(Event& event, const std::set<int>& stopped) {
  const int code = *event.exit_code;
  if ((event.pid && stopped.contains(*event.pid)) || code == -SIGTERM || code == -SIGINT || code == -SIGHUP) {
    event.role = Role::kTeardown;
    event.exit_code.reset();
  } else if (code < 0) {
    event.is_death = true;
    event.cause = code == -SIGKILL ? "host-oom-kill" : (code == -SIGBUS ? "shm-too-small" : kUnknown);
  }
}

void read_author(Event& event) {
  static const Regex kOfSlurm(R"((?:srun|slurmstepd): (?:.*?task (?<task>\d+):)?)");
  static const Regex kBracketed(R"(\[(?:Rank:?|RANK|rank:|PG [^\]]{0,60}?Rank) (?<rank>\d+)\])");
  static const Regex kWithHost(R"((?:error:? |one is |to stop was )rank\s(?<rank>\d+)\s(?:on|has)\s)");
  static const Regex kInWords(
      R"((?:\brank(?=\d+\[)|\b(?:on|around|[Gg]lobal)\srank\s|\bRank\s(?=\d+[:,])|\[rank\s|\brank=|\| rank |global_rank[=:] |GLOBAL_RANK: ))"
      R"((?<rank>\d+))");
  const Message message(event);
  if (const auto slurm = message.find(kOfSlurm)) {
    event.who = {.task = slurm->number("task").value_or(kNobody)};
  } else if (event.who.rank == kNobody) {
    auto found = message.find_near(kBracketed, 32);
    if (!found) found = message.find(kBracketed);
    if (!found) found = message.find(kWithHost);
    if (!found) found = message.find(kInWords);
    if (found) event.who.rank = found->number("rank").value_or(kNobody);
  }
  event.pid = nccl_pid(event.quote.text);
}

void read_stream(Stream& stream, JobShape& job) {
  static const Regex kStopping(R"((?:Sending|shutdown) process (?<pid>\d+))");
  std::set<int> stopped;
  for (Event& event : stream.events) {
    if (event.role == Role::kSignalled) {
      const Message message(event);
      if (const auto found = message.find(kStopping)) event.pid = found->number("pid");
      if (event.pid) stopped.insert(*event.pid);
    } else if (event.role == Role::kExit) {
      read_exit(event);
      if (event.exit_code) classify_exit(event, stopped);
    } else {
      read_author(event);
      event.is_death = event.role == Role::kKilled;
    }
    const Who& who = event.who;
    if (who.rank != kNobody && who.local_rank != kNobody) {
      job.has_several_hosts |= who.rank != who.local_rank;
      if (event.pid) job.by_pid[*event.pid] = {who.rank, job.world_size};
    }
    job.has_node_launcher |= who.rank != kNobody && who.task != kNobody && who.rank != who.task;
  }
  std::erase_if(stream.events, [](const Event& event) { return event.role == Role::kExit && !event.exit_code; });
}

// A node's launcher exits with an error whatever happened to its ranks.
void assign_role(Event& event, const JobShape& job) {
  static const Regex kOfTask("Exited with exit code|Process name:");
  if (event.exit_code > 0 && job.has_node_launcher && kOfTask.find(event.quote.text)) {
    event.role = Role::kTeardown;
    event.exit_code.reset();
  }
  if (event.role == Role::kStartUpCause && !event.is_at_start_up) {
    event.role = Role::kPeerLost;
    event.cause = "peer-lost";
  }
}

void assign_rank(Event& event, const JobShape& job) {
  Who& who = event.who;
  if (who.rank == kNobody && event.pid) {
    if (const auto member = job.by_pid.find(*event.pid); member != job.by_pid.end()) who.rank = member->second.rank;
  }
  if (who.rank == kNobody && !job.has_several_hosts) who.rank = who.local_rank;
  if (who.rank == kNobody && !job.has_node_launcher) who.rank = who.task;
}

}  // namespace

Message::Message(const Event& event)
    : text_(event.before.text + (event.before.text.empty() ? "" : " ") + event.quote.text.substr(event.body)),
      own_size_(text_.size()),
      at_(event.before.text.empty() ? event.at - event.body : 0) {
  text_ += " " + event.after.text;
}

std::optional<Regex::Groups> Message::find_near(const Regex& regex, size_t lead) const {
  const size_t first = at_ - std::min(at_, lead);
  return regex.find(std::string_view(text_).substr(first), own_size_ - first);
}

void interpret_events(Findings& findings) {
  JobShape& job = findings.job;
  for (Stream& stream : findings.streams) read_stream(stream, job);
  for (const Stream& stream : findings.streams) {
    for (const Event& event : stream.events) job.has_several_hosts |= job.has_node_launcher && event.who.task > 0;
  }
  for (Stream& stream : findings.streams) {
    for (Event& event : stream.events) {
      assign_role(event, job);
      assign_rank(event, job);
    }
  }
}

}  // namespace trireme::diagnose

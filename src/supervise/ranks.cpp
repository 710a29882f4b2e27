#include "supervise/ranks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/affinity.h"
#include "base/json.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/wording.h"
#include "comm/gpu_choice.h"
#include "comm/joining.h"
#include "comm/message_collectives.h"
#include "comm/single.h"
#include "supervise/signals.h"

namespace trireme {
namespace {

Json parse_from_peer(const std::string& text) {
  return Json::parse(text, "a message from another rank", "run one build on all hosts");
}

void warn_of_idle_tasks() {
  const std::string tasks = environment_variable("SLURM_NTASKS").value_or("1");
  if (tasks != "1")
    log::warning("Slurm granted {} tasks, but this is one process; start it with `srun --mpi=pmix`", tasks);
}

}  // namespace

const char* version() { return TRIREME_VERSION; }

Ranks::Ranks(const Options& options, Watchdog& watchdog) : watchdog_(watchdog), world_(std::make_unique<SingleRank>()) {
  const auto launcher = detect_launcher();
  if (launcher && options.asked != 0 && options.asked != launcher->ranks) {
    throw InputError("--ranks",
                     fmt::format("{} differs from the {} that {} started", options.asked,
                                 count_of(launcher->ranks, "rank"), launcher->name),
                     "under a launcher, leave --ranks out");
  }
  if (!launcher) warn_of_idle_tasks();
  if (launcher && launcher->ranks > 1) {
    join(*launcher, options);
    given_processors_ = allowed_processors();
  }
  hosts_ = world_->exchange(host_name());
  std::map<std::string, int> per_host;
  for (const std::string& host : hosts_) most_on_a_host_ = std::max(most_on_a_host_, ++per_host[host]);
  watchdog.connect(*world_, hosts_);
  now(Activity::kReading);
  share_cores();
}

void Ranks::join(const Launcher& launcher, const Options& options) {
  // The rendezvous server knows who is missing, so it gives up just before the watchdog would. A supervisor knows that
  // too.
  constexpr double kSlack = 5;
  const double limit = watchdog_.is_supervised() ? 0 : watchdog_.vitals().silence_limit();
  const auto stop_if_asked = [] {
    if (const int signal = signals::request_to_stop(); signal != 0) throw SharedError(stopped_before_training(signal));
  };
  Joined joined =
      join_ranks(launcher, {options.for_gpus, options.output, limit > 0 ? limit + kSlack : 0, stop_if_asked});
  transport_ = std::move(joined.transport);
  library_ = joined.library;
  world_ = with_record(make_message_collectives(*transport_), watchdog_.vitals().calls());
}

void Ranks::move_near(std::span<const int> processors) const {
  const std::vector<int> allowed = size() > 1 ? given_processors_ : allowed_processors();
  const std::vector<std::string> positions =
      world_->exchange(fmt::format("{} {} {}", host_name(), fmt::join(allowed, ","), fmt::join(processors, ",")));
  const auto sharers = static_cast<int>(std::ranges::count(positions, positions[rank()]));
  bind_to_processors(processors_for_gpu(allowed, processors, sharers));
  share_cores();
}

// Ranks that the launcher bound to cores of their own keep them; those that have the same cores divide them.
void Ranks::share_cores() const {
  const std::vector<std::string> core_sets = world_->exchange(size() > 1 ? host_name() + " " + core_set_name() : "");
  const auto sharers = static_cast<int>(std::ranges::count(core_sets, core_sets[rank()]));
  const int threads = default_thread_count(sharers);
  if (sharers > 1 && threads * sharers <= usable_cores()) {
    bind_to_share_of_cores(
        static_cast<int>(std::count(core_sets.begin(), core_sets.begin() + rank(), core_sets[rank()])), sharers);
  }
  set_thread_count(threads);
}

std::string Ranks::description(const std::string& over) const {
  return fmt::format("{} on {} over {}", count_of(size(), "rank"),
                     count_of(std::ssize(std::set(hosts_.begin(), hosts_.end())), "host"), over);
}

std::optional<Ending> Ranks::share_failure(const std::function<void()>& action, bool for_all) const {
  std::string own;
  try {
    action();
  } catch (const std::exception& exception) {
    own = json_text(ending_of(exception, 0).json());
  }
  const std::vector<std::string> failures = world_->exchange(own);
  const auto failed = std::ranges::find_if(failures, [](const std::string& failure) { return !failure.empty(); });
  if (failed == failures.end()) return std::nullopt;

  Ending ending = Ending::from(parse_from_peer(*failed));
  ending.rank = static_cast<int>(failed - failures.begin());
  const bool everywhere = for_all || std::ranges::count(failures, *failed) == size();
  if (!everywhere) ending.cause = fmt::format("rank {} on {}: {}", *ending.rank, hosts_[*ending.rank], ending.cause);
  return ending;
}

void Ranks::together(const std::function<void()>& action) const {
  if (auto failure = share_failure(action, false)) throw SharedError(std::move(*failure));
}

void Ranks::on_leader(const std::function<void()>& action) const {
  const std::function<void()> nothing = [] {};
  if (auto failure = share_failure(leads() ? action : nothing, true)) throw SharedError(std::move(*failure));
}

std::string Ranks::from_leader(const std::function<std::string()>& action) const {
  std::string result;
  on_leader([&] { result = action(); });
  return world_->exchange(result).front();
}

void Ranks::agree(const std::vector<Setting>& facts) const {
  JsonValue own = {{"version", version()}};
  for (const Setting& fact : facts) own[fact.key] = fact.value;
  const std::vector<std::string> all = world_->exchange(json_text(own));

  std::map<std::string_view, int> votes;
  for (const std::string& each : all) ++votes[each];
  if (votes.size() == 1) return;
  const auto usual = std::ranges::max_element(all, {}, [&](const std::string& each) { return votes[each]; });
  const auto odd = std::ranges::find_if(all, [&](const std::string& each) { return each != *usual; });

  const Json theirs = parse_from_peer(*odd);
  const Json ours = parse_from_peer(*usual);
  std::vector<std::string> differences;
  for (const std::string& key : ours.keys()) {
    if (theirs[key].string_or("") == ours[key].string()) continue;
    differences.push_back(fmt::format("{} is {}, not {}", key, theirs[key].string_or("absent"), ours[key].string()));
  }
  const auto odd_rank = static_cast<int>(odd - all.begin());
  throw SharedError(InputError("",
                               fmt::format("rank {} on {} differs from rank {}: {}", odd_rank, hosts_[odd_rank],
                                           usual - all.begin(), list_of(differences)),
                               "give every host the same build, job, model and data"),
                    odd_rank);
}

MemoryLimit Ranks::least_memory() const {
  const MemoryLimit own = available_memory();
  std::vector<MemoryLimit> limits;
  for (const std::string& text : world_->exchange(fmt::format("{} {}", own.bytes, own.source))) {
    limits.push_back({std::stoll(text), text.substr(text.find(' ') + 1)});
  }
  return std::ranges::min(limits, {}, &MemoryLimit::bytes);
}

void Ranks::finish() {
  try {
    world_->exchange("");  // a rank that left before rank 0 had told the servers of the ending would count as lost
  } catch (const RunError&) {
    return;  // the run is over, whatever has become of another rank since
  }
  world_.reset();
  if (transport_) transport_->finish();
}

}  // namespace trireme

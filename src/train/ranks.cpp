#include "train/ranks.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/json.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/wording.h"
#include "comm/launcher.h"
#include "comm/message_collectives.h"
#include "comm/single.h"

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

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    return MemoryError("", "the host ran out of memory", "raise its limit, or use less data");
  }
  if (dynamic_cast<const fs::filesystem_error*>(&exception) != nullptr) {
    return RunError("", exception.what(), "check the path, its permissions and the disk's free space");
  }
  return RunError("", std::string("internal error: ") + exception.what(), "please report it with the job file");
}

Ranks::Ranks(int asked) : world_(std::make_unique<SingleRank>()) {
  const auto launcher = detect_launcher();
  if (launcher && asked != 0 && asked != launcher->ranks) {
    throw InputError(
        "--ranks",
        fmt::format("{} differs from the {} that {} started", asked, count_of(launcher->ranks, "rank"), launcher->name),
        "under a launcher, leave --ranks out");
  }
  if (!launcher) warn_of_idle_tasks();
  if (launcher && launcher->ranks > 1) {
    if (!launcher->speaks_mpi) refuse_launcher(*launcher, "gave MPI no way to find them");
    const MpiLibrary library;
    library_ = library.name();
    if (launcher->name == "srun" && !launcher->speaks_pmix && !library.speaks_slurm_pmi())
      refuse_launcher(*launcher, fmt::format("without the PMIx that {} needs", library_));
    mpi_ = std::make_unique<MpiTransport>(library);
    if (mpi_->size() != launcher->ranks) {
      mpi_->finish();
      refuse_launcher(*launcher, fmt::format("{} sees {}", library_, mpi_->size()));
    }
    world_ = make_message_collectives(*mpi_);
  }
  share_cores();
}

// Ranks that the launcher bound to cores of their own keep them; those that have the same cores divide them.
void Ranks::share_cores() {
  hosts_ = world_->exchange(host_name());
  std::map<std::string, int> per_host;
  for (const std::string& host : hosts_) most_on_a_host_ = std::max(most_on_a_host_, ++per_host[host]);

  const std::vector<std::string> core_sets = world_->exchange(size() > 1 ? host_name() + " " + core_set_name() : "");
  const auto sharers = static_cast<int>(std::ranges::count(core_sets, core_sets[rank()]));
  const int threads = default_thread_count(sharers);
  if (sharers > 1 && threads * sharers <= usable_cores()) {
    bind_to_share_of_cores(
        static_cast<int>(std::count(core_sets.begin(), core_sets.begin() + rank(), core_sets[rank()])), sharers);
  }
  set_thread_count(threads);
}

std::string Ranks::description() const {
  return fmt::format("{} on {} over {}", count_of(size(), "rank"),
                     count_of(std::ssize(std::set(hosts_.begin(), hosts_.end())), "host"), library_);
}

void Ranks::share_failure(const std::function<void()>& action, bool for_all) const {
  std::string own;
  try {
    action();
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    own = fmt::format("[{}, {}, {}]", static_cast<int>(error.status()), json_string(error.what()),
                      json_string(error.remedy()));
  }
  const std::vector<std::string> failures = world_->exchange(own);
  const auto failed = std::ranges::find_if(failures, [](const std::string& failure) { return !failure.empty(); });
  if (failed == failures.end()) return;

  const auto first = static_cast<int>(failed - failures.begin());
  const std::vector<Json> parts = parse_from_peer(*failed).items();
  const bool everywhere = for_all || std::ranges::count(failures, *failed) == size();
  throw SharedError(
      {static_cast<ExitStatus>(parts[0].integer()),
       everywhere ? "" : fmt::format("rank {} on {}", first, hosts_[first]), parts[1].string(), parts[2].string()},
      first);
}

void Ranks::agree(const std::vector<Setting>& facts) const {
  std::string own = fmt::format(R"({{"version": {})", json_string(version()));
  for (const Setting& fact : facts) own += fmt::format(", {}: {}", json_string(fact.key), json_string(fact.value));
  const std::vector<std::string> all = world_->exchange(own + "}");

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
  world_.reset();
  if (mpi_) mpi_->finish();
}

void Ranks::abort(ExitStatus status) {
  world_.reset();  // stops the thread that calls MPI
  if (mpi_) mpi_->abort(static_cast<int>(status));
}

}  // namespace trireme

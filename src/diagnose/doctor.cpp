#include "diagnose/doctor.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <sstream>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/machine.h"
#include "base/threads.h"
#include "base/wording.h"
#include "comm/launcher.h"
#include "comm/single.h"
#include "diagnose/doctor/collective_checks.h"
#include "diagnose/doctor/gpu_checks.h"
#include "diagnose/doctor/host_checks.h"
#include "diagnose/doctor/self_test_check.h"

namespace trireme {
namespace {

using enum Check::State;

HostShare share_of_host(Collectives& world, const std::vector<std::string>& hosts) {
  const std::vector<std::string> reports = world.exchange(fmt::format("{} {}", thread_count(), core_set_name()));
  HostShare share{0, 0, 0};
  std::set<int> cores;
  size_t own_cores = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (hosts[rank] != hosts[world.rank()]) continue;
    std::istringstream stream(reports[rank]);
    int threads = 0;
    stream >> threads;
    ++share.ranks;
    share.threads += threads;
    for (int core = 0; stream >> core; own_cores += rank == world.rank() ? 1 : 0) cores.insert(core);
  }
  // A quota on time may allow fewer cores than the mask has.
  const int usable = usable_cores();
  share.cores = static_cast<size_t>(usable) < own_cores || cores.empty() ? usable : static_cast<int>(cores.size());
  return share;
}

// The ranks whose value is not that of most, as a check that is kOk if there are none.
Check compare(Collectives& world, const std::string& what, const std::string& own, Check::State state,
              const char* fix) {
  const std::vector<std::string> values = world.exchange(own);
  std::map<std::string_view, int> votes;
  for (const std::string& value : values) ++votes[value];
  const std::string& usual =
      *std::ranges::max_element(values, {}, [&](const std::string& value) { return votes[value]; });
  if (own == usual) return {"ranks alike", kOk};
  return {"ranks alike", state, fmt::format("{} is {}, but on most ranks {}", what, own, usual), fix};
}

std::vector<Check> compare_ranks(Collectives& world, const Examinee& own, const Check& processor, const Check& mpi,
                                 const GpuSurvey& survey) {
  const bool has_gpus = !survey.gpus.empty();
  std::vector<Check> checks = {
      compare(world, "Trireme's version", own.version, kFailed, "run one build on all hosts"),
      compare(world, "MPI", mpi.finding, kWarning, "load the same MPI on all hosts"),
      compare(world, "the processor", processor.finding, kWarning,
              "all ranks wait for the slowest: use one kind of host"),
      compare(world, "the number of threads", std::to_string(thread_count()), kWarning,
              "all ranks wait for the slowest: give each the same cores, and each host as many ranks"),
      compare(world, "the GPU", has_gpus ? survey.gpus.front().facts.name : "none", kWarning,
              "all ranks wait for the slowest: use one kind of host"),
      compare(world, "the GPU software", has_gpus ? describe_libraries(survey) : "none", kWarning,
              "load the same libraries on all hosts")};
  std::erase_if(checks, [](const Check& check) { return check.state == kOk; });
  if (checks.empty()) checks.push_back({"ranks alike", kOk, "the same build, MPI, processor and number of threads"});
  return checks;
}

// Each rank writes its own part of a checkpoint, and any may have to read all of it.
Check check_folder_is_shared(Collectives& world, const fs::path& folder) {
  std::string name;
  if (world.rank() == 0) {
    name = fmt::format(".trireme-doctor-{:08x}", std::random_device()());
    if (!std::ofstream(folder / name)) name.clear();
  }
  name = world.exchange(name).front();
  std::error_code ignored;
  const bool is_seen = !name.empty() && fs::exists(folder / name, ignored);
  world.exchange("");
  if (world.rank() == 0 && is_seen) fs::remove(folder / name, ignored);
  if (is_seen) return {"shared folder", kOk, "every rank sees what rank 0 writes in " + folder.string()};
  return {"shared folder", kWarning, "cannot see a file that rank 0 was to write in " + folder.string(),
          "put the output on a file system that all hosts share, or checkpoints in S3"};
}

// Ranks that found the same are listed together. Of those that found all well, the lowest speaks for the rest.
std::vector<Check> merge(Collectives& world, const std::vector<Check>& own) {
  JsonValue checks = JsonValue::array();
  for (const Check& check : own)
    checks.push_back({check.name, static_cast<int>(check.state), check.finding, check.fix});
  const std::vector<std::string> reports = world.exchange(json_text(checks));
  std::vector<Check> merged;
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const Json& item : Json::parse(reports[rank], "another rank's report", "run one build on all hosts").items()) {
      const std::vector<Json> parts = item.items();
      const Check check{parts.at(0).string(), static_cast<Check::State>(parts.at(1).integer()), parts.at(2).string(),
                        parts.at(3).string()};
      auto same = std::ranges::find_if(merged, [&](const Check& other) {
        return other.name == check.name && other.state == check.state &&
               (check.state == kOk || other.finding == check.finding);
      });
      if (same == merged.end()) {
        const auto last =
            std::find_if(merged.rbegin(), merged.rend(), [&](const Check& other) { return other.name == check.name; });
        same = merged.insert(last == merged.rend() ? merged.end() : last.base(), check);
      }
      same->ranks.push_back(rank);
    }
  }
  for (Check& check : merged) {
    if (std::ssize(check.ranks) == world.size()) check.ranks.clear();
  }
  return merged;
}

Check check_launcher(const std::vector<std::string>& hosts) {
  const auto launcher = detect_launcher();
  if (launcher) {
    return {"launcher", kOk,
            fmt::format("{} started {} on {}", launcher->name, count_of(std::ssize(hosts), "rank"),
                        count_of(std::ssize(std::set(hosts.begin(), hosts.end())), "host"))};
  }
  if (const std::string tasks = environment_variable("SLURM_NTASKS").value_or("1"); tasks != "1") {
    return {"launcher", kWarning, fmt::format("none, though Slurm granted {} tasks", shorten(tasks)),
            "start it with `srun --mpi=pmix` (for MPICH, `--mpi=pmi2`)"};
  }
  return {"launcher", kOk, "none; with --ranks N, or under mpirun or srun, the ranks are checked too"};
}

}  // namespace

bool Examination::has_passed() const { return std::ranges::count(checks, kFailed, &Check::state) == 0; }

Examination examine(Collectives& world, const Examinee& own) {
  Examination result{world.exchange(own.host)};
  const HostShare share = share_of_host(world, result.hosts);
  const Check processor = check_processor();
  const Check mpi = check_mpi_library();
  std::vector<Check> checks = {
      processor, check_cores(share),          check_memory(), check_shared_memory(share.ranks), check_disk(own.folder),
      mpi,       check_launcher(result.hosts)};
  const GpuSurvey survey = survey_gpus();
  result.gpus = std::stoi(world.exchange(std::to_string(survey.gpus.size())).front());
  const RankCount job{world.size(), static_cast<int>(std::set(result.hosts.begin(), result.hosts.end()).size())};
  std::ranges::copy(check_gpus(survey, job), std::back_inserter(checks));
  if (world.size() > 1) {
    if (share.ranks < world.size()) checks.push_back(check_folder_is_shared(world, nearest_existing(own.folder)));
    std::ranges::copy(compare_ranks(world, own, processor, mpi, survey), std::back_inserter(checks));
    checks.push_back(check_collectives(world));
  }
  result.checks = merge(world, checks);
  if (world.size() > 1) {
    result.links = measure_links(world, result.hosts);
    result.checks.push_back(check_links(result.links, result.hosts));
  }
  return result;
}

void examine_device(Collectives& world, const OpenDevice& open, bool self_test, Examination& result) {
  if (world.size() > 1 && open.device.info().is_gpu()) {
    std::ranges::copy(merge(world, {check_collectives(open.world, &open.device)}), std::back_inserter(result.checks));
    result.gpu_links = measure_links(open.world, result.hosts, &open.device);
    result.checks.push_back(check_links(result.gpu_links, result.hosts));
    result.checks.back().name = "GPU bandwidth";
  }
  if (self_test) std::ranges::copy(merge(world, {check_by_self_test(open.device)}), std::back_inserter(result.checks));
}

Examination examine_unjoined(const Examinee& own, const Error& refusal) {
  SingleRank alone;
  Examination result = examine(alone, own);
  const auto mpi = std::ranges::find(result.checks, "MPI", &Check::name);
  auto& launcher = *std::ranges::find(result.checks, "launcher", &Check::name);
  if (mpi->finding == refusal.what()) {
    mpi->state = kFailed;
    launcher = {"launcher", kWarning, "not tried, for want of MPI", "mend that first"};
  } else {
    launcher = {"launcher", kFailed, refusal.what(), refusal.remedy()};
  }
  return result;
}

}  // namespace trireme

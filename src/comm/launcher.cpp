#include "comm/launcher.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <fstream>

#include "base/error.h"
#include "base/files.h"

namespace trireme {
namespace {

using Variables = std::array<const char*, 4>;

struct Convention {
  const char* launcher;
  const char* ranks;
  const char* rank;
  const char* also_set;
  const char* ranks_here;  // on this host
  Variables launch;
  bool may_speak_mpi = true;  // if not, what MPI finds in the environment is an outer launcher's
};

// torchrun's count of restarts is no part of this, since each host keeps its own.
constexpr Variables kTorchLaunch = {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"};
constexpr Variables kSlurmLaunch = {"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"};
constexpr Variables kOpenMpiLaunch = {"PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"};

// Innermost first: torchrun may itself run under mpirun, and any of them under srun.
constexpr std::array kConventions = {
    Convention{
        "the supervisor", kRanksVariable, kRankVariable, kLaunchVariable, kRanksVariable, {kLaunchVariable}, false},
    Convention{"torchrun", "WORLD_SIZE", "RANK", "TORCHELASTIC_RUN_ID", "LOCAL_WORLD_SIZE", kTorchLaunch, false},
    Convention{"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK",
               "OMPI_COMM_WORLD_LOCAL_SIZE", kOpenMpiLaunch},
    Convention{"mpiexec", "PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALNRANKS", {"PMI_KVSNAME"}},
    Convention{"composer", "WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_WORLD_SIZE", kTorchLaunch, false},
    // "4(x2),3" begins with the count on the first host, which is enough to tell whether that is all of them.
    Convention{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE",
               kSlurmLaunch},
    Convention{"srun", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_STEP_ID", "SLURM_TASKS_PER_NODE", kSlurmLaunch},
    Convention{"the launcher", "PMI_SIZE", "PMI_RANK", "PMI_RANK", "MPI_LOCALNRANKS", {"PMI_JOBID"}},
    Convention{"a torchrun-like launcher", "WORLD_SIZE", "RANK", "RANK", "LOCAL_WORLD_SIZE", kTorchLaunch, false},
};

std::optional<int> number_in(const char* variable) {
  const std::string text = environment_variable(variable).value_or("");
  int number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

// The task of `srun --pty` is a shell. It passes the step's variables on, but runs a command only once. The tasks of
// an srun typed there inherit SLURM_PTY_PORT too, but have no terminal.
bool is_in_interactive_shell() {
  return environment_variable("SLURM_PTY_PORT") && number_in("SLURM_TASK_PID") != ::getpid() &&
         std::ifstream("/dev/tty").is_open();
}

bool is_on_one_host(const Convention& convention, int ranks) {
  if (const auto here = number_in(convention.ranks_here)) return *here == ranks;
  const std::string master = environment_variable("MASTER_ADDR").value_or("");
  return master == "localhost" || master.starts_with("127.");
}

std::string values_of(const Variables& variables) {
  std::string text;
  for (const char* variable : variables) {
    if (const auto value = variable != nullptr ? environment_variable(variable) : std::nullopt)
      text += fmt::format("{}{}={}", text.empty() ? "" : " ", variable, *value);
  }
  return text;
}

}  // namespace

std::optional<Launcher> detect_launcher() {
  const bool has_pmix = environment_variable("PMIX_RANK").has_value();
  const bool has_wiring = has_pmix || environment_variable("PMI_RANK");
  for (const Convention& convention : kConventions) {
    const auto ranks = number_in(convention.ranks);
    const auto rank = number_in(convention.rank);
    if (!ranks || !rank || !environment_variable(convention.also_set)) continue;
    if (std::string_view(convention.launcher) == "srun" && is_in_interactive_shell()) return std::nullopt;
    return Launcher{.name = convention.launcher,
                    .ranks = *ranks,
                    .rank = *rank,
                    .speaks_mpi = has_wiring && convention.may_speak_mpi,
                    .speaks_pmix = has_pmix && convention.may_speak_mpi,
                    .on_one_host = is_on_one_host(convention, *ranks),
                    .launch = values_of(convention.launch)};
  }
  return std::nullopt;
}

void refuse_launcher(const Launcher& launcher, const std::string& what_mpi_sees) {
  throw InputError(
      "",
      fmt::format("{} started {} ranks, but {}, so each would train alone", launcher.name, launcher.ranks,
                  what_mpi_sees),
      fmt::format("launch with `trireme train JOB --ranks {0}` on one host, with the `mpirun -n {0}` of the MPI that "
                  "Trireme's module was built with, or with `srun --mpi=pmix` (for MPICH, `--mpi=pmi2`); or do without "
                  "MPI, with TRIREME_TRANSPORT=tcp",
                  launcher.ranks));
}

}  // namespace trireme

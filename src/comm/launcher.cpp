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

struct Convention {
  const char* launcher;
  const char* ranks;
  const char* rank;
  const char* also_set;
};

// Innermost first: mpirun or torchrun may itself run under srun.
constexpr std::array kConventions = {
    Convention{"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK"},
    Convention{"mpiexec", "PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS"},
    Convention{"torchrun", "WORLD_SIZE", "RANK", "TORCHELASTIC_RUN_ID"},
    Convention{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_PROCID"},
    Convention{"srun", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_STEP_ID"},
    Convention{"the launcher", "PMI_SIZE", "PMI_RANK", "PMI_RANK"},
    Convention{"a torchrun-like launcher", "WORLD_SIZE", "RANK", "RANK"},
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

}  // namespace

std::optional<Launcher> detect_launcher() {
  const bool has_pmix = environment_variable("PMIX_RANK").has_value();
  const bool has_wiring = has_pmix || environment_variable("PMI_RANK");
  for (const Convention& convention : kConventions) {
    const auto ranks = number_in(convention.ranks);
    if (!ranks || !environment_variable(convention.also_set)) continue;
    if (std::string_view(convention.launcher) == "srun" && is_in_interactive_shell()) return std::nullopt;
    const bool torch_style = std::string_view(convention.ranks) == "WORLD_SIZE";
    return Launcher{convention.launcher, *ranks, number_in(convention.rank).value_or(0), has_wiring && !torch_style,
                    has_pmix && !torch_style};
  }
  return std::nullopt;
}

void refuse_launcher(const Launcher& launcher, const std::string& what_mpi_sees) {
  throw InputError(
      "",
      fmt::format("{} started {} ranks, but {}, so each would train alone", launcher.name, launcher.ranks,
                  what_mpi_sees),
      fmt::format("launch with `trireme train JOB --ranks {0}` on one host, with the `mpirun -n {0}` of the MPI that "
                  "Trireme's module was built with, or with `srun --mpi=pmix` (for MPICH, `--mpi=pmi2`)",
                  launcher.ranks));
}

}  // namespace trireme

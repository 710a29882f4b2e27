#pragma once

#include <optional>
#include <string>

namespace trireme {

// What the supervisor tells the ranks that it starts by itself.
inline constexpr const char* kRankVariable = "TRIREME_RANK";
inline constexpr const char* kRanksVariable = "TRIREME_RANKS";
inline constexpr const char* kLaunchVariable = "TRIREME_LAUNCH";

// What the program that started this process says about its job, through the environment.
struct Launcher {
  std::string name;
  int ranks = 1;
  int rank = 0;
  bool speaks_mpi = false;   // whether it set up anything by which MPI could find the other ranks
  bool speaks_pmix = false;  // whether that is PMIx, and not the older PMI
  bool on_one_host = false;  // false too if it does not say
  // The same for all its ranks, and for no other launch at this time. Empty if it gives nothing to go by.
  std::string launch;
};

// Nothing for a process that was started by itself, as in the body of an sbatch script or the shell of `srun --pty`.
std::optional<Launcher> detect_launcher();

// Throws the InputError for a launcher whose ranks MPI cannot see, which would each train alone.
[[noreturn]] void refuse_launcher(const Launcher& launcher, const std::string& what_mpi_sees);

}  // namespace trireme

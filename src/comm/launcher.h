#pragma once

#include <optional>
#include <string>

namespace trireme {

// What the program that started this process says about its job, through the environment.
struct Launcher {
  std::string name;
  int ranks = 1;
  int rank = 0;
  bool speaks_mpi = false;   // whether it set up anything by which MPI could find the other ranks
  bool speaks_pmix = false;  // whether that is PMIx, and not the older PMI
};

// Nothing for a process that was started by itself, as in the body of an sbatch script or the shell of `srun --pty`.
std::optional<Launcher> detect_launcher();

// Throws the InputError for a launcher whose ranks MPI cannot see, which would each train alone.
[[noreturn]] void refuse_launcher(const Launcher& launcher, const std::string& what_mpi_sees);

}  // namespace trireme

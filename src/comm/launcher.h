#pragma once

#include <optional>
#include <string>

namespace trireme {

// What the program that started this process says about its job, through the environment.
struct Launcher {
  std::string name;
  int ranks = 1;
  int rank = 0;
  bool speaks_mpi = false;  // whether it set up anything by which MPI could find the other ranks
};

// Nothing for a process that was started by itself, as in the body of an sbatch script.
std::optional<Launcher> detect_launcher();

// Throws the InputError for a launcher whose ranks MPI cannot see, which would each train alone.
[[noreturn]] void refuse_launcher(const Launcher& launcher, const std::string& what_mpi_sees);

}  // namespace trireme

#pragma once

// All that Trireme asks of MPI. The module is loaded at run time and speaks plain C, so a site can build it alone,
// with its own compiler and library, and a single process never loads MPI at all.

#include <cstdint>

extern "C" {

struct TriremeMpi {
  static constexpr int kVersion = 3;

  int version;
  const char* library;                 // "Open MPI 4.1"
  const char* launcher;                // the library's own mpiexec
  const char* const* local_arguments;  // with which it starts any number of unbound ranks on this host; ends in null

  // False if `start` would end the process under an srun that offers no PMIx.
  bool (*speaks_slurm_pmi)();

  // These return null, or else the reason for their failure.
  const char* (*start)(int* rank, int* size);
  const char* (*send)(const void* data, int bytes, int to, int tag, uint64_t* handle);
  const char* (*receive)(void* data, int bytes, int from, int tag, uint64_t* handle);
  const char* (*test)(uint64_t handle, int* done);

  void (*finish)();
};

const TriremeMpi* trireme_mpi();
}

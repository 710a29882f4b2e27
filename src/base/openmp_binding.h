#pragma once

namespace trireme {

// Under OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY, the OpenMP runtime binds the first thread to one place before
// `main`, and gives every rank on a host the same places. Trireme shares out the cores itself, so this starts the
// program again, on all the places together and with that binding off. Otherwise it returns. Call it first in `main`.
void restart_without_openmp_binding(char** argv);

}  // namespace trireme

#include "base/openmp_binding.h"

#include <omp.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "base/affinity.h"

namespace trireme {

void restart_without_openmp_binding(char** argv) {
  if (environment_variable("OMP_PROC_BIND") == "false" || omp_get_proc_bind() == omp_proc_bind_false) return;
  std::vector<int> processors;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const size_t before = processors.size();
    processors.resize(before + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, processors.data() + before);
  }
  bind_to_processors(processors);
  ::setenv("OMP_PROC_BIND", "false", /*replace=*/1);
  ::unsetenv("OMP_PLACES");
  ::unsetenv("GOMP_CPU_AFFINITY");
  ::execv(this_program().c_str(), argv);
}

}  // namespace trireme

#include "base/openmp_binding.h"
#include "cli/commands.h"
#include "comm/joining.h"
#include "comm/nccl/warm_up.h"

int main(int argc, char** argv) {
  using namespace trireme;
  restart_without_openmp_binding(argv);
  const auto launched = std::chrono::steady_clock::now();
  nccl::set_default_variables();
  keep_local_ranks_on_loopback();
  Console console;
  try {
    return static_cast<int>(run_command(parse_arguments(argc, argv), console, launched));
  } catch (const std::exception& exception) {
    const Ending ending = ending_of(exception, 0);
    console.show_ending(ending);
    return static_cast<int>(ending.status);
  }
}

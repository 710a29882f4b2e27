#include "cli/commands.h"
#include "train/ranks.h"
#include "train/supervisor.h"

int main(int argc, char** argv) {
  using namespace trireme;
  const auto launched = std::chrono::steady_clock::now();
  Console console;
  try {
    return static_cast<int>(run_command(parse_arguments(argc, argv), console, launched));
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    console.show_error(error.what(), error.remedy());
    report_to_supervisor(error.status());
    return static_cast<int>(error.status());
  }
}

#include "cli/export_command.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/log.h"
#include "train/export_request.h"

namespace trireme {

void run_export(const Arguments& arguments, Console& console) {
  const auto& options = arguments.exporting;
  const Exported exported =
      export_as_asked({options.checkpoint, options.folder, arguments.overrides}, console.observer().download);
  log::info("wrote {} from {}", options.folder, exported.source);
  if (!arguments.json) return;
  print(json_line({{"checkpoint", exported.source}, {"update", exported.update}, {"model", options.folder}}));
}

}  // namespace trireme

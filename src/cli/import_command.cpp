#include "cli/import_command.h"

#include <fmt/ranges.h>

#include "base/json.h"
#include "base/passwords.h"
#include "base/wording.h"
#include "cli/console.h"
#include "cli/load_job.h"
#include "import/import.h"
#include "job/job_file.h"

namespace trireme {
namespace {

// The job itself, since JSON is a job file too. Its comments go to the log.
std::string as_json(const import::Imported& imported) {
  import::Node root{.kind = import::Node::Kind::kMap};
  for (const Setting& setting : settings_of(imported.job)) {
    if (!imported.job.origins.contains(setting.key)) continue;
    import::Node* node = &root;
    for (const std::string& part : import::parts_of(setting.key))
      node = node->has(part) ? node->find(part) : &node->put({.name = part});
    const std::string name = node->name;
    *node = import::parse_value(setting.value, "");
    node->name = name;
  }
  return root.json() + "\n";
}

}  // namespace

void run_import(const Arguments& arguments) {
  const auto imported = import::import_job(launch_of(arguments, arguments.ranks), /*must_run=*/false);
  if (!imported) {
    std::vector<std::string> names;
    for (const import::Tool& tool : import::tools()) names.emplace_back(tool.name);
    throw InputError(arguments.job, "this is not a job of " + list_of(names, "or"),
                     "a Trireme job needs no import; docs/migrating.md says how the others are recognised");
  }
  if (arguments.json) announce(*imported);
  print(without_passwords(arguments.json ? as_json(*imported) : write_imported(*imported)));
}

}  // namespace trireme

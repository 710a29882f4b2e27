#include "cli/describe.h"

#include "job/json_schema.h"

namespace trireme {

std::vector<std::string> Grammar::names() const {
  std::vector<std::string> all;
  for (const Command& command : commands) all.push_back(command.name);
  return all;
}

std::string describe_program(const Grammar& grammar, std::string_view format) {
  if (format == "schema") return job_json_schema();
  return format == "man" ? manual_page(grammar) : completions_for(grammar, format);
}

}  // namespace trireme

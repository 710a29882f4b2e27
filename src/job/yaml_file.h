#pragma once

#include <yaml-cpp/yaml.h>

#include "base/files.h"

namespace trireme {

// The one document of a job file, in YAML or JSON. Any fault is an InputError with its line.
YAML::Node parse_yaml_file(const fs::path& file);

}  // namespace trireme

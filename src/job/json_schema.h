#pragma once

#include <string>

namespace trireme {

// For editors and validators. It passes every job that Trireme reads, but not only those.
std::string job_json_schema();

}  // namespace trireme

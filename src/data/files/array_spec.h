#pragma once

#include <string>
#include <vector>

namespace trireme {

// An array that an HDF5 file must have. A side is a number, or a word that stands for one number wherever it occurs.
struct ArraySpec {
  std::string name;
  std::vector<std::string> shape;
};

}  // namespace trireme

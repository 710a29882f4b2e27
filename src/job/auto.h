#pragma once

#include <optional>

namespace trireme {

// Empty for `auto`.
template <class T>
using Auto = std::optional<T>;

}  // namespace trireme

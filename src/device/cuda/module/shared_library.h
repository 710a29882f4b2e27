#pragma once

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <string>
#include <utility>

#include "base/error.h"

// The library's function, with the type that its header gives it.
#define TRIREME_FIND(library, function) reinterpret_cast<decltype(&function)>((library).find(#function))

namespace trireme::cuda {

// The variable's value, if it is set and not empty.
inline std::string variable_or(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// A vendor's library, loaded by name so that its absence stops only what needs it. It is never unloaded.
// A missing library or function is an InputError.
class SharedLibrary {
 public:
  explicit SharedLibrary(std::string name)
      : name_(std::move(name)), handle_(::dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ != nullptr) return;
    throw InputError("", fmt::format("{} cannot be loaded: {}", name_, ::dlerror()),
                     "install it, or add its folder to LD_LIBRARY_PATH");
  }

  void* handle() const { return handle_; }

  void* find(const char* function) const {
    if (void* found = ::dlsym(handle_, function)) return found;
    throw InputError("", fmt::format("{} has no function {}", name_, function),
                     "put a newer version of it first in LD_LIBRARY_PATH");
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace trireme::cuda

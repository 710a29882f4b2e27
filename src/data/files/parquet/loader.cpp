#include "data/files/parquet/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"

namespace trireme {

const TriremeParquet& load_parquet_module(const std::string& place) {
  constexpr const char* kRemedy =
      "run scripts/build again, which installs Arrow, or set TRIREME_PARQUET_MODULE; or convert the file to JSON Lines";
  const std::string path = environment_variable("TRIREME_PARQUET_MODULE")
                               .value_or(this_program().parent_path().parent_path() / "lib/trireme-parquet.so");
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? ::dlsym(handle, "trireme_parquet") : nullptr;
  if (entry == nullptr)
    throw InputError(
        place, fmt::format("Parquet and Arrow files need the module that is built with Apache Arrow: {}", ::dlerror()),
        kRemedy);
  const TriremeParquet& module = *reinterpret_cast<decltype(&trireme_parquet)>(entry)();
  if (module.version != TriremeParquet::kVersion) throw InputError(path, "the module is from another Trireme", kRemedy);
  return module;
}

}  // namespace trireme

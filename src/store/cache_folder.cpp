#include "store/cache_folder.h"

#include "base/error.h"

namespace trireme {

fs::path cache_folder() {
  if (const auto own = environment_variable("TRIREME_CACHE")) return fs::absolute(expand_home(*own));
  if (const auto caches = environment_variable("XDG_CACHE_HOME")) return fs::absolute(expand_home(*caches)) / "trireme";
  if (environment_variable("HOME")) return fs::absolute(expand_home("~/.cache/trireme"));
  throw InputError("HOME", "it is not set, so Trireme's cache has no place", "set TRIREME_CACHE to a folder");
}

}  // namespace trireme

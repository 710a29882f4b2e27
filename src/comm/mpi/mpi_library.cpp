#include "comm/mpi/mpi_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "comm/mpi/module.h"

namespace trireme {
namespace {

constexpr const char* kModuleVariable = "TRIREME_MPI_MODULE";

fs::path built_module() { return this_program().parent_path().parent_path() / "lib/trireme-mpi.so"; }

void check(const char* failure) {
  if (failure == nullptr) return;
  throw RunError("MPI", failure, "another rank or the network may have failed; read the other ranks' logs");
}

}  // namespace

MpiLibrary::MpiLibrary() {
  constexpr const char* kRemedy =
      "run scripts/setup and build again, or build src/comm/mpi against your MPI and set TRIREME_MPI_MODULE to it; or "
      "do without MPI, with TRIREME_TRANSPORT=tcp";
  const std::string path = environment_variable(kModuleVariable).value_or(built_module());
  // Global, because MPI libraries load plug-ins that expect to find their symbols. It is never unloaded.
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = handle != nullptr ? ::dlsym(handle, "trireme_mpi") : nullptr;
  if (entry == nullptr) throw InputError("", fmt::format("the MPI module cannot be loaded: {}", ::dlerror()), kRemedy);
  module_ = reinterpret_cast<decltype(&trireme_mpi)>(entry)();
  if (module_->version != TriremeMpi::kVersion) throw InputError(path, "the module is from another Trireme", kRemedy);
}

bool MpiLibrary::is_provided() {
  std::error_code ignored;
  return environment_variable(kModuleVariable) || fs::exists(built_module(), ignored);
}

std::string MpiLibrary::name() const { return module_->library; }
bool MpiLibrary::speaks_slurm_pmi() const { return module_->speaks_slurm_pmi(); }

std::vector<std::string> MpiLibrary::local_launch_command(int ranks) const {
  std::vector<std::string> command = {module_->launcher};
  for (const char* const* argument = module_->local_arguments; *argument != nullptr; ++argument)
    command.emplace_back(*argument);
  command.insert(command.end(), {"-n", std::to_string(ranks)});
  return command;
}

MpiTransport::MpiTransport(const MpiLibrary& library) : module_(*library.module_) {
  check(module_.start(&rank_, &size_));
}

Transport::Handle MpiTransport::send(const void* data, int bytes, int to, int tag) {
  Handle handle = 0;
  check(module_.send(data, bytes, to, tag, &handle));
  return handle;
}

Transport::Handle MpiTransport::receive(void* data, int bytes, int from, int tag) {
  Handle handle = 0;
  check(module_.receive(data, bytes, from, tag, &handle));
  return handle;
}

bool MpiTransport::done(Handle handle) {
  int done = 0;
  check(module_.test(handle, &done));
  return done != 0;
}

void MpiTransport::finish() { module_.finish(); }

}  // namespace trireme

#ifdef __SANITIZE_ADDRESS__
// MPI libraries leak from plug-ins that they have unloaded, which no suppression can name.
extern "C" int __lsan_is_turned_off() { return ::dlsym(RTLD_DEFAULT, "MPI_Init") != nullptr ? 1 : 0; }
#endif

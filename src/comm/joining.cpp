#include "comm/joining.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/error.h"
#include "base/wording.h"
#include "comm/control/rendezvous_client.h"
#include "comm/tcp/tcp_transport.h"

namespace trireme {
namespace {

std::string transport_asked_for() {
  std::string name = environment_variable("TRIREME_TRANSPORT").value_or("auto");
  if (name == "auto" || name == "mpi" || name == "tcp") return name;
  throw InputError("TRIREME_TRANSPORT", fmt::format("'{}' is not a transport", shorten(name)),
                   "set it to mpi or tcp, or unset it");
}

// The MPI library that ranks are to use if their launcher lets them. None if TCP is to carry their messages: as
// $TRIREME_TRANSPORT says, or else for a GPU job, whose tensors go through NCCL, and where there is no module.
std::optional<MpiLibrary> preferred_mpi(bool for_gpus) {
  const std::string asked = transport_asked_for();
  if (asked == "mpi" || (asked == "auto" && !for_gpus && MpiLibrary::is_provided())) return MpiLibrary();
  return std::nullopt;
}

std::optional<Joined> join_over_mpi(const Launcher& launcher, bool for_gpus) {
  const auto do_without = [&](const std::string& why) {
    if (transport_asked_for() == "mpi") refuse_launcher(launcher, why);
    return std::nullopt;
  };
  if (!launcher.speaks_mpi) return do_without("gave MPI no way to find them");
  const std::optional<MpiLibrary> library = preferred_mpi(for_gpus);
  if (!library) return std::nullopt;
  if (launcher.name == "srun" && !launcher.speaks_pmix && !library->speaks_slurm_pmi())
    return do_without(fmt::format("without the PMIx that {} needs", library->name()));

  auto transport = std::make_unique<MpiTransport>(*library);
  if (transport->size() != launcher.ranks) {
    transport->finish();
    refuse_launcher(launcher, fmt::format("{} sees {}", library->name(), transport->size()));
  }
  return Joined{std::move(transport), library->name()};
}

}  // namespace

std::optional<MpiLibrary> mpi_for_local_launch() {
  return transport_asked_for() == "mpi" ? std::optional(MpiLibrary()) : std::nullopt;
}

void keep_local_ranks_on_loopback() {
  const std::optional<Launcher> launcher = detect_launcher();
  if (launcher && launcher->on_one_host) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
}

Joined join_ranks(const Launcher& launcher, const JoinOptions& options) {
  if (launcher.rank < 0 || launcher.rank >= launcher.ranks) {
    throw InputError("",
                     fmt::format("{} calls this process rank {} of {}", launcher.name, launcher.rank, launcher.ranks),
                     "number the ranks from 0");
  }
  if (std::optional<Joined> joined = join_over_mpi(launcher, options.for_gpus)) return std::move(*joined);
  const control::ClientOptions self{launcher.rank, launcher.ranks, options.patience, options.while_waiting};
  return {std::make_unique<TcpTransport>(
              launcher.rank, control::connect_ranks(control::rendezvous_for(launcher, options.output), self)),
          "TCP"};
}

}  // namespace trireme

#include "diagnose/explain/signatures.h"

namespace trireme::diagnose {
namespace {

using enum Role;

const std::vector<Signature> kSignatures = {
    {kCause, "unknown-or-new", {"its cgroup counts 0 OOM kills"}},
    {kCause, "host-oom-kill", {"its cgroup counts ... OOM kill"}},
    {kSign, "host-oom-kill", {"was killed (SIGKILL)"}},
    {kCause,
     "slow-rank-timeout",
     {"froze (SIGSTOP)", "froze or was cut off", "it has heard no other host", "was cut off after update",
      "it is alive, but has made no progress"}},
    {kCause, "rendezvous-timeout", {"rank ... has not started after", "has not met the other ranks after"}},
    {kCause, "collective-timeout", {"every rank waits, and no data has moved"}},
    {kCause, "collective-mismatch", {"ranks issued different collectives"}},
    {kCause, "non-finite-loss", {"was not finite in ... updates in a row"}},
    {kCause, "device-oom", {"the job does not fit", "the system refused ... of memory"}},
    {kCause, "mpi-pmi-mismatch", {"so each would train alone"}},
    {kCause,
     "invalid-parallel-config",
     {"ranks cannot split ... heads", "parallel.pipeline ... does not divide", "stages with parallel.interleave",
      "does not divide the ... data-parallel rank"}},
    {kCause, "token-id-out-of-range", {"but the model's ids run from", "but the model's embedding has"}},
    {kCause, "checkpoint-shape-mismatch", {"the weights do not fit config.json"}},
    {kCause, "checkpoint-corrupt", {"the file is cut short"}},
    {kStopFromOutside, "slurm-time-limit", {"stopped ahead of Slurm's time limit"}},
    {kStopFromOutside, "terminal-hangup", {"stopped by SIGHUP"}},
    {kCancelled, "launcher-teardown", {"stopped by SIG"}},
    {kPeerLost,
     "peer-lost",
     {"error: MPI:", ": MPI: MPI_ERR", "lost its supervisor", "lost rank 0 and its deputy", "was told of a fault"}},

    {kRemedy, "", {"^fix:"}},
    {kFinished, "", {"wrote ... ; peak memory", "is finished already; to train on"}},
    {kRestarted, "", {"^restart ... , in", "resuming from ... , after"}},
};

}  // namespace

std::span<const Signature> own_signatures() { return kSignatures; }

}  // namespace trireme::diagnose

#include "diagnose/explain/signatures.h"

namespace trireme::diagnose {
namespace {

using enum Role;

const std::vector<Signature> kOwnSignatures = {
    {kCause, "unknown-or-new", {"its cgroup counts 0 OOM kills"}},
    {kCause, "host-oom-kill", {"its cgroup counts ... OOM kill"}},
    {kSign, "host-oom-kill", {"was killed (SIGKILL)"}},
    {kCause,
     "slow-rank-timeout",
     {"froze (SIGSTOP)", "froze or was cut off", "it has heard no other host", "was cut off after update",
      "it is alive, but has made no progress"}},
    {kCause,
     "rendezvous-timeout",
     {"rank ... has not started after", "has not met the other ranks after", "not joined the rendezvous",
      "not come to meet the others", "has not found rank 0 after"}},
    {kStartUpCause, "network-unreachable", {"rank ... cannot reach rank"}},
    {kCause, "collective-timeout", {"every rank waits, and no data has moved"}},
    {kCause, "collective-mismatch", {"ranks issued different collectives"}},
    {kCause,
     "non-finite-loss",
     {"was not finite in ... updates in a row", "the run ended with ... that is not finite"}},
    {kCause, "loss-diverged", {"the run diverged: the median loss of"}},
    {kCause, "scorer-failed", {"objective.reward: the scorer", "eval.score: the scorer"}},
    {kCause,
     "device-oom",
     {"the job does not fit", "the system refused ... of memory",
      "out of GPU memory:", "of host memory cannot be pinned", "cuBLASLt failed while ... CUBLAS_STATUS_ALLOC_FAILED",
      "the model needs ... on a GPU that has", "the model needs ... on a host that has",
      "error: the host ran out of memory", "^the host ran out of memory$", "no address space to map the file"}},
    {kCause, "driver-mismatch", {"the NVIDIA driver is too old:", "cudaErrorCompatNotSupportedOnDevice"}},
    {kCause, "unsupported-gpu-arch", {"is not supported: it has no bf16", "the module has no kernels for sm_"}},
    {kCause,
     "binary-mismatch",
     {"module is from another Trireme", "the CUDA module was not built", "the CUDA module cannot be loaded",
      "this is not Trireme's CUDA module", "several GPUs need NCCL, and Trireme was built without it",
      "libnccl.so ... cannot be loaded:", "libnccl.so ... has no function", "NCCL is too old:"}},
    {kCause,
     "invalid-device-ordinal",
     {"there is no GPU ... this process sees", "no GPU is visible with", "the NVIDIA driver finds no GPU",
      "there is no NVIDIA driver:", "has no GPU, although rank"}},
    {kCause, "duplicate-gpu", {"each rank needs a GPU of its own"}},
    {kCause, "unknown-or-new", {"the device failed its self-test"}},
    {kCause, "mpi-pmi-mismatch", {"so each would train alone"}},
    {kCause,
     "invalid-parallel-config",
     {"ranks cannot split ... heads", "parallel.pipeline ... does not divide", "stages with parallel.interleave",
      "does not divide the ... data-parallel rank", "parallel.expert ... does not divide the ... experts"}},
    {kCause, "token-id-out-of-range", {"but the model's ids run from", "but the model's embedding has"}},
    {kCause, "checkpoint-shape-mismatch", {"the weights do not fit config.json"}},
    {kCause, "checkpoint-corrupt", {"the file is cut short"}},
    {kStopFromOutside, "slurm-time-limit", {"stopped ahead of Slurm's time limit"}},
    {kStopFromOutside, "terminal-hangup", {"stopped by SIGHUP"}},
    {kCancelled, "launcher-teardown", {"stopped by SIG"}},
    {kPeerLost,
     "peer-lost",
     {"error: MPI:", ": MPI: MPI_ERR", "lost its supervisor", "lost rank 0 and its deputy", "was told of a fault",
      "TCP: the connection to rank ... was lost", "NCCL: ... failed: remote process exited",
      "NCCL: ... failed: unhandled system error", "a transfer was asked for after a failure",
      "left before all ranks had met"}},
    {kSymptom, "unknown-or-new", {"failed: unhandled cuda error"}},  // NCCL's word for the fault of any kernel

    // These quote an error that Trireme went round.
    {kWarning, "", {"no GPU is used:", "GPU none:"}},
    {kHarmless, "", {"no GPU is used:", "GPU none:", "own kernels and not cuDNN:"}},

    {kRemedy, "", {"^fix:"}},
    {kFinished, "", {"wrote ... ; peak memory", "is finished already; to train on"}},
    {kRestarted, "", {"^restart ... , in", "resuming from ... , after"}},
};

}  // namespace

std::span<const Signature> own_signatures() { return kOwnSignatures; }

}  // namespace trireme::diagnose

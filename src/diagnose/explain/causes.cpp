#include "diagnose/explain/causes.h"

#include <algorithm>

namespace trireme::diagnose {
namespace {

using enum Cause::Scope;

constexpr Cause kCauses[] = {
    {kUnknown, kMayBeOneRank, "the first error is not of a known kind",
     "start from the line shown: the timeouts, lost connections and signals after it only follow from it"},
    {kNoFailure, kWholeJob, "no failure was found",
     "if the job did fail, add the launcher's output, the other nodes' logs and the kernel's (`dmesg -T`)"},

    {"host-oom-kill", kMayBeOneRank, "the host ran out of memory, and the kernel killed a process",
     "look for \"Killed process\" in that node's `dmesg -T`; then have each rank load only its share of the model, run "
     "fewer ranks or loader workers on a node, or get more memory. A model library that is older than the model can "
     "also build it too large"},
    {"slurm-oom-kill", kMayBeOneRank, "the job used more host memory than Slurm had granted",
     "raise `--mem`, or take whole nodes with `--mem=0`; if it happened late in the run, watch for memory that keeps "
     "growing"},
    {"device-oom", kMayBeOneRank, "the device ran out of memory",
     "use a smaller microbatch or shorter sequences, recompute activations, or shard over more devices; if it happened "
     "in a save, write shards and do not gather the model"},
    {"shm-too-small", kMayBeOneRank, "shared memory (/dev/shm) is too small; the disk is not at fault",
     "check `df -h /dev/shm` in the container, where the default is 64 MB, and enlarge it with `--shm-size` or a "
     "volume in memory; NCCL_SHM_DISABLE=1 spares NCCL's share"},
    {"stale-shared-memory", kMayBeOneRank, "the streaming data loader found shared memory that a killed run had left",
     "end what remains of the old run, then call `streaming.base.util.clean_stale_shared_memory()` once on each node"},
    {"memlock-limit", kMayBeOneRank, "InfiniBand may not lock enough memory; this is a limit, not a lack of RAM",
     "set `ulimit -l unlimited` (for Docker, `--ulimit memlock=-1`), and print the limit from inside the job to be "
     "sure that it arrives"},
    {"disk-full", kMayBeOneRank, "the disk or the quota is full",
     "check `df -h` and the quota of the folder being written, then free space or keep fewer checkpoints; do not trust "
     "a checkpoint that was being written"},

    {"slurm-time-limit", kWholeJob, "the job reached Slurm's time limit",
     "resume from the last checkpoint; raise `--time`, or have Slurm warn the job (`--signal=USR1@300`) so that it "
     "saves first"},
    {"slurm-preempted", kWholeJob, "Slurm took the job's nodes back",
     "submit with `--requeue`, save when the signal comes and resume from that checkpoint, or use a partition that is "
     "not preempted"},
    {"terminal-hangup", kWholeJob, "the job got SIGHUP because its terminal closed",
     "start it in `tmux` or through a scheduler, or `disown` it; `nohup` is not enough for torchrun"},
    {"port-in-use", kWholeJob, "the port on which the ranks meet is taken",
     "give each job its own `--master_port`, end what is left of earlier jobs (`ss -ltnp` shows the holder), and start "
     "one launcher a node, not one a task"},
    {"rendezvous-timeout", kWholeJob, "the ranks never all met at start-up",
     "start as many processes as the world size says (under Slurm, through `srun`), and give a master address and port "
     "that every node can reach; look in the missing ranks' logs for an early crash"},
    {"mpi-pmi-mismatch", kWholeJob, "the launcher and the MPI library share no way to connect the ranks (PMI)",
     "pass srun one of the kinds in `srun --mpi=list` that the library has, build MPI with PMIx, or launch with the "
     "library's own `mpirun`"},
    {"mpi-not-enough-slots", kWholeJob, "mpirun was asked for more ranks than its hosts have slots",
     "state the slots, as `-H host:N` or `slots=N` in the host file, ask for fewer ranks, or pass `--oversubscribe`"},
    {"invalid-device-ordinal", kMayBeOneRank, "a process asked for a device that it cannot see",
     "start no more processes on a node than it has visible devices; check CUDA_VISIBLE_DEVICES and the scheduler's "
     "grant"},
    {"duplicate-gpu", kWholeJob, "two ranks are on the same device",
     "choose each rank's device by its local rank before the first collective, and run no more ranks than devices"},
    {"device-placement-mismatch", kMayBeOneRank, "the model is not on its rank's device",
     "set the rank's device, with its index (`cuda:3`, `hpu:0`), before the model is built, and use no `device_map`"},

    {"network-unreachable", kMayBeOneRank, "the ranks could not connect over the network interface that was chosen",
     "name an interface that joins all nodes in NCCL_SOCKET_IFNAME (or GLOO_SOCKET_IFNAME), and check the routes, "
     "overlapping subnets and firewalls"},
    {"ib-transport-error", kMayBeOneRank, "an InfiniBand or RoCE adapter got no answer from its peer",
     "at start-up, set NCCL_IB_GID_INDEX (often 3 for RoCE v2) and NCCL_IB_HCA; test the link with `ib_write_bw`, and "
     "check that the peer's process was still alive"},
    {"p2p-hang", kWholeJob, "direct traffic between the devices is blocked, so the first collective never ended",
     "if NCCL_P2P_DISABLE=1 cures it, that is the cause: then turn off PCIe ACS, or boot with `iommu=pt`"},
    {"slow-rank-timeout", kMayBeOneRank, "one rank worked alone for longer than the others would wait",
     "do that work before the job or share it among the ranks, or raise the collectives' timeout"},
    {"collective-mismatch", kMayBeOneRank, "the ranks issued different collectives",
     "give all ranks the same number of batches, and remove branches and logged values that depend on a rank's data; "
     "TORCH_DISTRIBUTED_DEBUG=DETAIL shows the call. A longer timeout will not help"},
    {"mpi-unsupported-dtype", kMayBeOneRank,
     "PyTorch's MPI back end met a dtype that it cannot send, such as bool, bf16 or fp16",
     "use the NCCL or Gloo back end, or cast what is sent: masks and other bool buffers, which DDP broadcasts at "
     "start-up, to uint8, and half precision to fp32"},

    {"driver-mismatch", kMayBeOneRank, "the NVIDIA driver does not fit the CUDA libraries",
     "if the driver is too old, update it or use a build for an older CUDA; if it was upgraded while loaded, reboot "
     "the node and pin its version"},
    {"nvml-symbol-missing", kMayBeOneRank,
     "the device probably ran out of memory, and PyTorch's report of that failed on a function that NVML lacks",
     "try a smaller microbatch or shorter sequences first; update the driver to see the report itself"},
    {"binary-mismatch", kMayBeOneRank, "an extension was built for another version of PyTorch or CUDA",
     "reinstall it for the versions in use, or rebuild it with the CUDA toolkit that PyTorch was built with"},
    {"unsupported-gpu-arch", kMayBeOneRank, "a library has no code for this generation of GPU",
     "install a build for this GPU, or rebuild with TORCH_CUDA_ARCH_LIST set; for FlashAttention, use plain attention"},
    {"fabric-manager-down", kMayBeOneRank, "the node has NVSwitch, but its fabric manager is not running",
     "install the `nvidia-fabricmanager` of exactly the driver's version, and start its service"},
    {"device-ecc-error", kMayBeOneRank, "a GPU's memory is faulty (an uncorrectable ECC error)",
     "exclude the node, report it to its operators, and resume from a checkpoint elsewhere"},
    {"device-lost", kMayBeOneRank, "a GPU dropped off the PCIe bus",
     "exclude the node and resume elsewhere; it needs a reboot, and a look at its power, cooling and slot"},

    {"token-id-out-of-range", kMayBeOneRank,
     "an index lies beyond an embedding table; the CUDA errors that follow point to the wrong place",
     "check that the tokenizer is the model's; after adding a token, such as for padding, resize the embeddings or pad "
     "with one that exists. With learned positions, check the sequence length too"},
    {"checkpoint-shape-mismatch", kMayBeOneRank, "a saved tensor has another shape than the model's",
     "compare the two shapes: an empty or flat one was saved without gathering, so export it again; a whole multiple "
     "in key or value rows needs a loader that knows grouped heads; a few rows more are added tokens, so use the "
     "config that was saved with the weights"},
    {"checkpoint-corrupt", kMayBeOneRank, "a checkpoint file is cut short or damaged",
     "use the checkpoint before it, or fetch the file again and compare its size; a very small one is a Git LFS "
     "pointer"},
    {"checkpoint-world-size", kMayBeOneRank, "the checkpoint's optimizer shards are for another number of ranks",
     "resume on the old number of ranks, convert it to a universal checkpoint, or load the weights alone"},
    {"invalid-parallel-config", kMayBeOneRank, "the batch or the model does not divide over the ranks",
     "choose a batch and parallel degrees that divide the ranks and the key and value heads; if the message gives a "
     "world size of 1, the program did not see the launcher's ranks"},
    {"loss-scale-exhausted", kMayBeOneRank, "fp16 overflows even at the lowest loss scale",
     "go back to a checkpoint from before the overflows, and train in bf16 or fp32"},
    {"non-finite-loss", kMayBeOneRank, "the loss or the gradient became NaN or infinite",
     "repeat the step on another device: the same result points to the data (a batch with no targets), the code or "
     "the learning rate, and another result to the hardware"},
    {"loss-diverged", kWholeJob, "the training loss ended far above where it began",
     "lower the learning rate or add a warm-up, and start again from before the loss rose"},
    {"scorer-failed", kWholeJob, "the command that scores the model's replies failed, hung or wrote no number",
     "run it by hand on a line of `trireme generate --input ROWS --json`, mend it, and resume"},

    {"neuron-mpmd", kWholeJob, "the Neuron ranks ran different compiled graphs around one collective",
     "keep the graph the same on all ranks and steps (shapes, branches, autocast), and update optimum-neuron"},
    {"neuron-compile-failed", kMayBeOneRank, "the Neuron compiler failed",
     "make each core's graph smaller (more tensor or pipeline parallelism, shorter sequences), give the compiler more "
     "host memory, or try another release of neuronx-cc"},
    {"gaudi-device-error", kMayBeOneRank,
     "a Gaudi card faulted or stopped, and its runtime killed the process; that SIGKILL is no lack of memory",
     "resume from a checkpoint and read the logs in $HABANA_LOGS; exclude the card (`hl: N`) if it happens again"},
    {"gaudi-acquire-failed", kMayBeOneRank, "a process could not get a Gaudi card",
     "end the processes that `hl-smi` shows on the cards, run no more ranks than cards, and match the container's "
     "version to the host's driver"},

    {"collective-timeout", kMayBeOneRank, "a collective timed out, but the first cause is not in this log",
     "read the log of the rank that reported no timeout, or whose last enqueued work is lowest: it crashed, was slow "
     "or was in another collective"},
    {"peer-lost", kMayBeOneRank, "a rank lost its connection to another, but the first cause is not in this log",
     "read the log of the process at the other end, which ended first, and its node's `dmesg -T`"},
    {"launcher-teardown", kMayBeOneRank, "the launcher stopped the job, but the first cause is not in this log",
     "read the log of the rank that ended without being signalled; if there is none, the job was cancelled, and "
     "`sacct -j JOB` says by whom"},
};

}  // namespace

std::span<const Cause> all_causes() { return kCauses; }

const Cause& cause_named(std::string_view id) {
  const Cause* found = std::ranges::find(kCauses, id, &Cause::id);
  return found != std::end(kCauses) ? *found : kCauses[0];
}

}  // namespace trireme::diagnose

#!/usr/bin/env bash
# Trains a job with one rank per Slurm task, and requeues it until it is done. Options given to sbatch override those here:
#
#     sbatch --nodes=4 examples/cluster/train.sbatch JOB [key=value ...]
#
# On GPUs, ask for a task for each: --gpus-per-node=8 --ntasks-per-node=8 --cpus-per-task=8.
#
#SBATCH --job-name=trireme
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --output=trireme-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue
set -euo pipefail

# scancel and preemption signal this script too. It stays while the ranks save, and then asks for nothing more.
cancelled=false
trap cancelled=true TERM

# Since Slurm 22.05, srun does not inherit --cpus-per-task from sbatch. --wait ends a rank that is frozen for good.
status=0
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait=30 "${TRIREME:-trireme}" train "$@" || status=$?

# 75 means that the run has saved and stopped, as it does by itself ahead of the time limit.
if ((status == 75)) && ! $cancelled; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"

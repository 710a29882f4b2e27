#!/usr/bin/env bash
# Trains a job with one rank per Slurm task. Options given to sbatch override those here:
#
#     sbatch --nodes=4 examples/cluster/train.sbatch JOB [key=value ...]
#
#SBATCH --job-name=trireme
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --output=trireme-%j.out
set -euo pipefail

# Since Slurm 22.05, srun does not inherit --cpus-per-task from sbatch.
exec srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit "${TRIREME:-trireme}" train "$@"

#!/bin/bash
# A search on Slurm. With the environment active: sbatch deploy/search.sbatch --preset full --out runs/full
# After the time limit, submit it again, and it goes on where it stopped. See docs/cluster.md.
#SBATCH --job-name=tune-hmc
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=8:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append

# With exec, Slurm's signal reaches the search, which then signs off from its backup.
exec tune-hmc search --address slurm "$@"

#!/bin/sh
# One process a GPU. Run `prepare` and `spectrograms` first. A job that is pre-empted or requeued
# continues from its checkpoint.
#
#   sbatch --nodes=4 launch/slurm.sbatch train --workdir=/shared/mpd
#SBATCH --job-name=jplcont
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --signal=TERM@180
set -eu
exec srun "${PYTHON:-python}" -m jplcont.launch "$@" --cluster.join

#!/bin/sh
# Spectrograms on many machines, after `prepare --audio=...`. Each index of the array is one of 32
# shares, whichever of them are submitted. --spectrograms.machines gives another number of shares.
#
#   sbatch launch/slurm_spectrograms.sbatch --workdir=/shared/mpd
#   sbatch --array=3,17 launch/slurm_spectrograms.sbatch --workdir=/shared/mpd   # these two again
#SBATCH --job-name=jplcont-spectrograms
#SBATCH --array=0-31
#SBATCH --cpus-per-task=32
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu
exec "${PYTHON:-python}" -m jplcont.launch spectrograms --spectrograms.machines=32 "$@" \
  --spectrograms.machine="$SLURM_ARRAY_TASK_ID"

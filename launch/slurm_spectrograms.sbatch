#!/bin/sh
# Spectrograms on many machines, after `prepare --audio=...`. The array must count from 0.
#
#   sbatch --array=0-31 launch/slurm_spectrograms.sbatch --workdir=/shared/mpd
#SBATCH --job-name=jplcont-spectrograms
#SBATCH --array=0-7
#SBATCH --cpus-per-task=32
#SBATCH --requeue
set -eu
exec "${PYTHON:-python}" -m jplcont.launch spectrograms "$@" \
  --spectrograms.machines="$SLURM_ARRAY_TASK_COUNT" --spectrograms.machine="$SLURM_ARRAY_TASK_ID"

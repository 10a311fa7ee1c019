#!/bin/sh
# Training on several nodes. Run `prepare` and `spectrograms` first. The tasks of a node share its
# GPUs out. Three minutes before its time limit the job saves, and puts itself back in the queue.
#
#   sbatch --nodes=4 --time=4:00:00 launch/slurm.sbatch train --workdir=/shared/mpd
#SBATCH --job-name=jplcont
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
set -u

# Through scancel, because srun answers a SIGTERM of its own by killing the tasks.
time_is_up=
trap 'trapped=yes time_is_up=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
# If this shell ended first, Slurm would kill the tasks while they save.
trap 'trapped=yes' TERM

# A shell runs its traps at once only during `wait`. Some versions of srun do not inherit the CPUs.
srun ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  "${PYTHON:-python}" -m jplcont.launch "$@" --cluster.join &
step=$!
while :; do
  trapped=
  wait "$step"
  status=$?
  [ "$trapped" ] || break
done

if [ "$time_is_up" ] && [ "$status" -ne 0 ]; then
  # A stage that has no checkpoints and outlasts the limit would start again for ever.
  if [ "${SLURM_RESTART_COUNT:-0}" -lt "${MAX_RESTARTS:-20}" ]; then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "The job has used up its MAX_RESTARTS. Submit it again to continue." >&2
  fi
fi
exit "$status"

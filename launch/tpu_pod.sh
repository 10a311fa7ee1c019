#!/bin/bash
# The same command on every host of a TPU pod. Each needs jplcont[tpu] installed, and the workdir
# on a shared file system. Run `prepare` and `spectrograms` on one host first.
#
#   TPU_NAME=my-pod ZONE=us-central2-b launch/tpu_pod.sh train --workdir=/shared/mpd
set -eu
command=$(printf '%q ' "${PYTHON:-python3}" -m jplcont.launch "$@" --cluster.join)
exec gcloud compute tpus tpu-vm ssh "${TPU_NAME:?}" --zone="${ZONE:?}" --worker=all \
  --command="$command"

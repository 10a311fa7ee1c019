#!/bin/sh
# One host, with all of its GPUs. Install first with: pip install '.[cuda]'
#
#   launch/gpu.sh run --workdir=runs/mpd --playlists=mpd.zip --flagfile=launch/flags/mpd.flags
set -eu
# Fail if there is no GPU, where JAX would fall back to the CPU.
export JAX_PLATFORMS="${JAX_PLATFORMS:-cuda,cpu}"
exec "${PYTHON:-python}" -m jplcont.launch "$@"

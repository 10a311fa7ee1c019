"""The launch scripts, with stand-ins for the programs that they call."""

import os
import subprocess
from pathlib import Path

import pytest

from jplcont.cli.flags import parse

LAUNCH = Path(__file__).parents[1] / "launch"
STAND_INS = {
    "python": 'shift 2; printf "%s\\n" "$@"',
    "srun": 'exec "$@"',
    "gcloud": 'for last; do :; done; exec bash -c "${last#--command=}"',
}


@pytest.mark.parametrize(
    "script, command, overrides",
    [
        ("gpu.sh", ["train"], {}),
        ("tpu_pod.sh", ["train"], {"cluster.join": True}),
        ("slurm.sbatch", ["train"], {"cluster.join": True}),
        ("slurm_spectrograms.sbatch", [], {"spectrograms.machines": 8, "spectrograms.machine": 3}),
    ],
)
def test_arguments_arrive_whole(tmp_path, script, command, overrides):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "PYTHON": str(tmp_path / "python")}
    environment |= {"TPU_NAME": "pod", "ZONE": "zone"}
    environment |= {"SLURM_ARRAY_TASK_COUNT": "8", "SLURM_ARRAY_TASK_ID": "3"}
    workdir = "my $runs; 'one'"
    arguments = [LAUNCH / script, *command, f"--workdir={workdir}"]
    request = parse(subprocess.check_output(arguments, env=environment, text=True).splitlines())
    assert (request.workdir, request.overrides) == (workdir, overrides)


@pytest.mark.parametrize("path", sorted(LAUNCH.glob("flags/*.flags")), ids=lambda path: path.name)
def test_flag_files_hold_real_flags(path):
    assert parse(["run", "--workdir=w", f"--flagfile={path}"]).overrides

"""The launch scripts, with stand-ins for the programs that they call."""

import os
import subprocess
from pathlib import Path

import pytest

from jplcont.cli.flags import parse

LAUNCH = Path(__file__).parents[1] / "launch"
STAND_INS = {
    "python": 'shift 2; printf "%s\\n" "$@"',
    "srun": 'echo "srun $1" >> calls; shift; exec "$@"',
    "scancel": 'echo "scancel $*" >> calls; kill -TERM "$(cat pid)"',
    "scontrol": 'echo "scontrol $*" >> calls',
    "gcloud": 'for last; do :; done; exec bash -c "${last#--command=}"',
}
# It sends its parent the warning of the time limit, and takes a moment to save.
OUT_OF_TIME = """
echo $$ > pid
trap 'sleep 0.1; echo saved >> calls; exit {status}' TERM
kill -USR1 $PPID
for _ in $(seq 600); do sleep 0.05; done
"""


def run_script(folder, script, *arguments, python=STAND_INS["python"], **variables):
    for name, body in (STAND_INS | {"python": python}).items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.defpath}", "PYTHON": str(folder / "python")}
    environment |= {"TPU_NAME": "pod", "ZONE": "zone", "SLURM_JOB_ID": "77"}
    environment |= {"SLURM_CPUS_PER_TASK": "6"}
    # One of two shares that are submitted again.
    environment |= {"SLURM_ARRAY_TASK_COUNT": "2", "SLURM_ARRAY_TASK_ID": "3"} | variables
    return subprocess.run(
        [LAUNCH / script, *arguments], cwd=folder, env=environment, text=True, capture_output=True
    )


@pytest.mark.parametrize(
    "script, words, overrides",
    [
        ("gpu.sh", ["train"], {}),
        ("tpu_pod.sh", ["train"], {"cluster.join": True}),
        ("slurm.sbatch", ["train"], {"cluster.join": True}),
        ("slurm_spectrograms.sbatch", [], {"spectrograms.machines": 32, "spectrograms.machine": 3}),
        (
            "slurm_spectrograms.sbatch",
            ["--spectrograms.machines=8"],
            {"spectrograms.machines": 8, "spectrograms.machine": 3},
        ),
    ],
)
def test_arguments_arrive_whole(tmp_path, script, words, overrides):
    workdir = "my $runs; 'one'"
    ran = run_script(tmp_path, script, *words, f"--workdir={workdir}")
    request = parse(ran.stdout.splitlines())
    assert (ran.returncode, request.workdir, request.overrides) == (0, workdir, overrides)


STOPPED = ["scancel --signal=TERM 77", "saved"]


@pytest.mark.parametrize(
    "python, restarts, status, calls",
    [
        (OUT_OF_TIME.format(status=130), "19", 130, [*STOPPED, "scontrol requeue 77"]),
        (OUT_OF_TIME.format(status=130), "20", 130, STOPPED),
        (OUT_OF_TIME.format(status=0), "0", 0, STOPPED),
        ("kill -TERM $PPID; sleep 0.1; echo saved >> calls; exit 130", "0", 130, ["saved"]),
        ("exit 2", "0", 2, []),
    ],
    ids=["out of time", "too often", "done just in time", "cancelled", "failed"],
)
def test_only_a_job_out_of_time_is_requeued(tmp_path, python, restarts, status, calls):
    ran = run_script(tmp_path, "slurm.sbatch", "train", python=python, SLURM_RESTART_COUNT=restarts)
    assert ran.returncode == status
    assert (tmp_path / "calls").read_text().splitlines() == ["srun --cpus-per-task=6", *calls]


@pytest.mark.parametrize("path", sorted(LAUNCH.glob("flags/*.flags")), ids=lambda path: path.name)
def test_flag_files_hold_real_flags(path):
    assert parse(["run", "--workdir=w", f"--flagfile={path}"]).overrides

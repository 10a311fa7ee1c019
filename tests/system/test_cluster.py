"""Real processes, joined on loopback."""

import json
import os
import subprocess
import sys

import numpy as np
import portpicker
import pytest

from tests.support import launch, run_flags, stage_folders


def losses(workdir, fit):
    lines = next(workdir.glob(f"fits/{fit}-*/metrics.jsonl")).read_text().splitlines()
    return {one["step"]: one["loss"] for one in map(json.loads, lines) if "loss" in one}


def test_two_processes_give_the_loss_of_one_and_it_can_continue(corpus, tmp_path, trained):
    command = [sys.executable, "-m", "jplcont.launch", "run", f"--workdir={tmp_path}", "--json"]
    command += [*run_flags(corpus, steps=40), "--cluster.processes=2"]
    command.append(f"--cluster.coordinator=127.0.0.1:{portpicker.pick_unused_port()}")
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    processes = [
        subprocess.Popen(
            [*command, f"--cluster.process={n}"], env=environment, stdout=subprocess.PIPE
        )
        for n in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert json.loads(outputs[0])["queries"] == 600 and not outputs[1]

    for fit in "leave_one_out.word2vec", "leave_one_out.features.ranking", "model":
        together, alone = losses(tmp_path, fit), losses(trained[0], fit)
        for step in 1, 20, 40 - 20 * (fit == "model"):  # then the shorter fit cools down
            assert together[step] == pytest.approx(alone[step], rel=2e-3)

    launch("train", tmp_path, "--train.steps=150")
    assert 41 in losses(tmp_path, "model")  # it resumed, and did not start again
    tables = [np.load(stage_folders(one)["model"] / "table.npy") for one in (tmp_path, trained[0])]
    assert np.corrcoef(tables[0].ravel(), tables[1].ravel())[0, 1] > 0.9


def test_machines_share_the_spectrograms(corpus, tmp_path):
    inputs = f"--playlists={corpus / 'playlists.txt'}", f"--audio={corpus / 'audio'}"
    tracks = launch("prepare", tmp_path, *inputs)["inputs"]["with_audio"]
    flags = "--spectrograms.machines=2", "--spectrograms.workers=1"
    first, second = (
        launch("spectrograms", tmp_path, *flags, f"--spectrograms.machine={n}")["spectrograms"]
        for n in range(2)
    )
    assert not first["complete"] and second["complete"] and second["clips"] == tracks

"""Real processes, joined on loopback."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import portpicker
import pytest
from filelock import FileLock

from jplcont.system.workdir import LOCK, Workdir
from tests.support import launch, run_flags, stage_folders

PRELUDE = """
import os, signal, sys, time
from jplcont.cli.main import script
from jplcont.system import cluster
"""


def losses(workdir, fit):
    lines = next(workdir.glob(f"fits/{fit}-*/metrics.jsonl")).read_text().splitlines()
    return {one["step"]: one["loss"] for one in map(json.loads, lines) if "loss" in one}


def two_processes(command, workdir, *flags, patch=""):
    """The exit statuses, outputs and errors. The code in `patch` runs first in each process."""
    script = f"{PRELUDE}\n{dedent(patch)}\nscript()"
    arguments = [sys.executable, "-c", script, command, f"--workdir={workdir}", "--json", *flags]
    arguments += [f"--cluster.coordinator=127.0.0.1:{portpicker.pick_unused_port()}"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    processes = [
        subprocess.Popen([*arguments, "--cluster.processes=2", f"--cluster.process={n}"], **options)
        for n in range(2)
    ]
    with ThreadPoolExecutor() as pool:
        try:  # the limit is below JAX's own of 300 s
            streams = list(pool.map(lambda one: one.communicate(timeout=200), processes))
        finally:
            for process in processes:
                process.kill()
    return [process.returncode for process in processes], *zip(*streams, strict=True)


def test_two_processes_save_on_sigterm_and_give_the_loss_of_one(corpus, tmp_path, trained):
    in_the_last_validation = """
        from jplcont.train import loop
        def judge(task, *rest, judge=loop._judge):
            if task.name == "sasrec" and not cluster.leading():
                signal.raise_signal(signal.SIGTERM)
            judge(task, *rest)
        loop._judge = judge
    """
    run = "run", tmp_path, *run_flags(corpus, steps=40)
    statuses, _, errors = two_processes(*run, patch=in_the_last_validation)
    assert statuses == [130, 130], errors
    assert next(tmp_path.glob("fits/model-*/checkpoints/40")).is_dir()

    statuses, outputs, errors = two_processes(*run)
    assert statuses == [0, 0], errors
    result = json.loads(outputs[0])
    assert result["queries"] == 600 and result["fits"]["sasrec"]["steps_run"] == 0
    assert not outputs[1]

    for fit in "leave_one_out.word2vec", "leave_one_out.features.ranking", "model":
        together, alone = losses(tmp_path, fit), losses(trained[0], fit)
        for step in 1, 20, 40 - 20 * (fit == "model"):  # then the shorter fit cools down
            assert together[step] == pytest.approx(alone[step], rel=2e-3)

    launch("train", tmp_path, "--train.steps=150")
    assert 41 in losses(tmp_path, "model")  # it resumed, and did not start again
    tables = [np.load(stage_folders(one)["model"] / "table.npy") for one in (tmp_path, trained[0])]
    assert np.corrcoef(tables[0].ravel(), tables[1].ravel())[0, 1] > 0.9


def test_an_error_of_one_process_ends_both_with_its_message(corpus, tmp_path):
    with FileLock(tmp_path / LOCK):
        statuses, _, errors = two_processes("prepare", tmp_path, *run_flags(corpus))
    assert statuses == [2, 2], errors
    for text in errors:
        assert text.endswith(f"error: {tmp_path} is in use by another command\n")


def test_a_bug_in_a_background_thread_ends_processes_that_are_stuck(tmp_path):
    patch = """
        from jplcont.cli import commands
        from jplcont.system import job
        job._GRACE_SECONDS = 1
        def stuck(request):
            cluster.highest(0)
            if cluster.leading():
                cluster.highest(0)
            else:
                job.abort(KeyError("a bug"))
                time.sleep(1000)
        commands._in_workdir = stuck
    """
    statuses, _, errors = two_processes("prune", tmp_path, patch=patch)
    assert statuses == [1, 1], errors
    assert all(text.endswith("Process 1 ended the job.\nKeyError: 'a bug'\n") for text in errors)


def test_sigterm_to_a_waiting_process_lets_the_working_one_clean_up(corpus, tmp_path):
    patch = f"""
        from pathlib import Path
        from jplcont.data.playlists import Playlists
        other = Path({str(tmp_path / "pid")!r})
        if "--cluster.process=1" in sys.argv:
            other.write_text(str(os.getpid()))
        def save(*_):
            try:
                os.kill(int(other.read_text()), signal.SIGTERM)
                time.sleep(1000)
            finally:
                other.unlink()
        Playlists.save = save
    """
    statuses, _, errors = two_processes("prepare", tmp_path, *run_flags(corpus), patch=patch)
    assert statuses == [130, 130], errors
    assert all(text.endswith("The same command continues from here.\n") for text in errors)
    assert not (tmp_path / "pid").exists()


def test_a_stage_that_the_leader_builds_alone_cannot_build_another(tmp_path):
    workdir = Workdir(tmp_path)

    def fill(_):
        return workdir.build("inner", 0, lambda _: {}).summary

    workdir.build("outer", 0, fill, together=True)
    with pytest.raises(RuntimeError, match="would wait for others"):
        workdir.build("outer", 0, fill)


def test_a_report_with_audio_builds_its_stages_in_every_process(music, tmp_path, monkeypatch):
    """As the test above shows, one process is enough to tell."""
    pages = []
    monkeypatch.setattr("jplcont.report.write_report", lambda contents, _: pages.append(contents))
    launch("report", shutil.copytree(music / "workdir", tmp_path / "workdir"))
    assert pages[0].track_map.has_content.all()


def test_machines_share_the_spectrograms(corpus, tmp_path, capsys):
    inputs = f"--playlists={corpus / 'playlists.txt'}", f"--audio={corpus / 'audio'}"
    tracks = launch("prepare", tmp_path, *inputs)["inputs"]["with_audio"]
    flags = "--spectrograms.machines=2", "--spectrograms.workers=1"
    first, second = (
        launch("spectrograms", tmp_path, *flags, f"--spectrograms.machine={n}")["spectrograms"]
        for n in range(2)
    )
    assert not first["complete"] and second["complete"] and second["clips"] == tracks
    assert capsys.readouterr().err.count("Unfinished shares, of 2: 1\n") == 1

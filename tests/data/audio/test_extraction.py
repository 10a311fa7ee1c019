import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from jplcont.data.audio import extraction, store
from jplcont.data.audio.extraction import extract
from jplcont.data.audio.mel import clip_codes
from jplcont.data.audio.store import SpectrogramStore
from jplcont.errors import InputError

INPUTS = Path(__file__).parents[2] / "inputs" / "audio"
NAMES = ["vorbis.ogg", "one_second.mp3", "error_page.mp3", "24_bit.flac", "cbr.mp3", "aac.m4a"]


@pytest.fixture
def files(tmp_path):
    return {Path(name).stem: Path(shutil.copy(INPUTS / name, tmp_path)) for name in NAMES}


@pytest.fixture
def decoded(monkeypatch):
    """Decodes in this process, which is quicker than starting workers, and records the ids."""
    ids = []

    def outcomes(files, workers):
        for track_id, path in reversed(files.items()):
            ids.append(track_id)
            yield track_id, extraction._outcome((track_id, path))

    monkeypatch.setattr(extraction, "_outcomes", outcomes)
    return ids


def assert_holds(folder, files, skipped=("error_page",)):
    opened = SpectrogramStore(folder)
    assert opened.ids == [track_id for track_id in files if track_id not in skipped]
    assert list(opened.skipped) == list(skipped)
    codes, lengths = opened.read(np.arange(len(opened)), store.CLIP_FRAMES)
    for track_id, clip, length in zip(opened.ids, codes, lengths, strict=True):
        np.testing.assert_array_equal(clip[:length], clip_codes(files[track_id]))
    return opened


def test_unusable_files_are_listed_even_if_they_kill_a_worker(tmp_path, files, monkeypatch, capfd):
    def fragile(job):
        if job[1].name == "cbr.mp3":
            os.kill(os.getpid(), signal.SIGKILL)
        return extraction._outcome(job)

    monkeypatch.setattr(extraction, "_outcome", fragile)
    files["gone"] = tmp_path / "gone.mp3"
    assert extract(files, tmp_path / "store", workers=2)
    assert_holds(tmp_path / "store", files, ["error_page", "cbr", "gone"])
    page, crash, gone = (tmp_path / "store" / "skipped.txt").read_text().splitlines()
    assert page.startswith(f"error_page\t{files['error_page']}: not audio")
    assert crash == f"cbr\t{files['cbr']}: it crashed the decoder"
    assert gone == f"gone\t{files['gone']}: no such file"
    output = capfd.readouterr()
    assert not output.out
    assert "7/7" in output.err


def test_many_added_files_are_decoded_by_workers_and_keep_their_order(files, monkeypatch):
    paths = [*files.values(), str(files["cbr"])]
    alone = extraction.decoded(paths)
    monkeypatch.setattr(extraction, "_FILES_WORTH_WORKERS", 1)
    np.testing.assert_equal(extraction.decoded(paths), alone)
    np.testing.assert_array_equal(alone[-1], clip_codes(files["cbr"]))


def test_only_new_and_changed_files_are_decoded_again(tmp_path, files, decoded):
    folder = tmp_path / "store"
    assert extract(files, folder)
    before = assert_holds(folder, files).fingerprint
    decoded.clear()
    assert extract(files, folder)
    assert not decoded
    assert SpectrogramStore(folder).fingerprint == before

    shutil.copy(INPUTS / "silence.flac", files["cbr"])
    os.utime(files["aac"], (0, 0))
    files["new"] = files.pop("vorbis")
    assert extract(files, folder)
    assert sorted(decoded) == ["aac", "cbr", "new"]
    assert assert_holds(folder, files).fingerprint != before


def test_a_damaged_shard_is_made_again_and_other_files_are_left(tmp_path, files, decoded):
    extract(files, tmp_path)
    (shard,) = tmp_path.glob("*.u8")
    os.truncate(shard, 128)
    (tmp_path / "store.json").write_text("{")
    (tmp_path / "clips-mine.json").write_text("[1]")
    assert extract(files, tmp_path)
    assert_holds(tmp_path, files)
    assert not shard.exists()
    assert (tmp_path / "clips-mine.json").exists()


def test_machines_share_the_work_and_a_stale_store_does_not_open(tmp_path, files, decoded):
    folder = tmp_path / "store"
    extract({"cbr": files["aac"]}, folder)
    decoded.clear()
    assert not extract(files, folder, machine=1, machines=2)
    with pytest.raises(InputError, match="incomplete"):
        SpectrogramStore(folder)
    assert extract(files, folder, machine=0, machines=2)
    assert sorted(decoded) == sorted(files)
    assert_holds(folder, files)


def test_a_killed_script_leaves_no_workers_and_continues(tmp_path, files, decoded):
    files = {str(number): files["one_second"] for number in range(60)}
    folder, script = tmp_path / "store", tmp_path / "no_main_guard.py"
    script.write_text(
        "import time\n"
        "from pathlib import Path, PosixPath\n"
        "from jplcont.data.audio import extraction, store\n"
        "store._SHARD_CLIPS, write = 5, store.write_atomically\n"
        "store.write_atomically = lambda *args: (time.sleep(0.1), write(*args))\n"
        f"extraction.extract({files!r}, {folder!r}, workers=1)\n"
    )
    with subprocess.Popen([sys.executable, script]) as process:
        while len(list(folder.glob("clips-*.json"))) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        children = psutil.Process(process.pid).children()
        process.kill()
    deadline = time.monotonic() + 10
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    assert extract(files, folder)
    assert 0 < len(decoded) <= 50
    assert_holds(folder, files, skipped=[])
    assert len(list(folder.glob("clips-*"))) == 2 * len(list(folder.glob("clips-*.json")))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "settings", [{"machine": 2, "machines": 2}, {"machine": -1}, {"workers": 0}]
)
def test_impossible_settings_are_refused(tmp_path, files, settings):
    with pytest.raises(InputError, match="must be"):
        extract(files, tmp_path / "store", **settings)

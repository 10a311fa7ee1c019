"""The fast and the parallel ways of reading MPD agree with plain ones."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont import read_playlists
from jplcont.data.formats import assemble
from jplcont.data.formats.assemble import cleaned
from jplcont.data.formats.files import InputFile, Location
from jplcont.data.formats.playlists import json as json_format
from jplcont.data.formats.playlists import mpd
from launch.benchmarks import mpd_reading
from launch.benchmarks.synthetic import mpd_shaped

ENTRIES = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), max_size=6)


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(mpd_reading, "SLICE_PLAYLISTS", 2)


@given(st.lists(ENTRIES, max_size=4))
def test_the_typed_decoder_matches_the_general_one(lists):
    playlists = [
        {
            "name": f"é {number}",
            "tracks": [{"pos": pos, "track_uri": f"t{n}", "track_name": f"{n}"} for pos, n in one],
        }
        for number, one in enumerate([[(0, 0)], *lists])
    ]
    file = InputFile(Location(Path("a.json"), 0), json.dumps({"playlists": playlists}).encode(), {})
    fast, plain = cleaned(mpd.read(file)), cleaned(json_format.read(file))
    assert fast.to_lists() == plain.to_lists()
    assert fast.catalog.frame.equals(plain.catalog.frame)
    assert fast.names == plain.names


@pytest.mark.parametrize("full_fields", [True, False])
def test_slices_match_a_json_load_loop(tmp_path, monkeypatch, small_slices, full_fields):
    monkeypatch.setattr(assemble, "_ROWS_BETWEEN_JOINS", 1)
    written = mpd_shaped(23, 300)
    mpd_reading.write_mpd(tmp_path, written, full_fields)
    lists, catalog = mpd_reading.json_load_loop(tmp_path)
    playlists = read_playlists(tmp_path)
    assert playlists.tracks.to_lists() == lists
    assert playlists.catalog.frame.drop("audio_path").rows() == catalog
    assert playlists.tracks.lengths.tolist() == written.lengths.tolist()
    assert len(catalog) == 300


def test_workers_serve_a_script_without_a_main_guard(tmp_path, small_slices):
    folder = tmp_path / "mpd"
    mpd_reading.write_mpd(folder, mpd_shaped(12, 200))
    script = tmp_path / "script.py"
    script.write_text(
        "import json, sys, joblib\n"
        "from jplcont.data.formats import folders, read_playlists\n"
        "folders._BYTES_PER_WORKER, joblib.cpu_count = 1, lambda: 2\n"
        "print(json.dumps(read_playlists(sys.argv[1]).tracks.to_lists()))\n"
    )
    run = subprocess.run([sys.executable, script, folder], capture_output=True, check=True)
    assert json.loads(run.stdout) == mpd_reading.json_load_loop(folder)[0]
    assert not run.stderr

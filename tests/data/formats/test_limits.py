"""The limits that the docs state, at the sizes that they state."""

import json
import zipfile
from pathlib import Path

import pytest

from jplcont import InputError, read_playlists
from jplcont.data.audio import decoding
from jplcont.data.formats import limits, read_tracks
from jplcont.data.formats.submission import read_challenge

DOCS = Path(__file__).parents[3] / "docs"
DEEP = "[" * 100_000 + "]" * 100_000


def test_the_docs_state_the_limits_in_force():
    text = (DOCS / "data.md").read_text()
    for figure in (
        f"table, expanded | {limits.MAX_FILE_BYTES // limits.GIB} GiB",
        f"zip, expanded | {limits.MAX_ZIP_BYTES // limits.GIB} GiB",
        f"{limits.MAX_EXPANSION} times, or {limits.EXPANSION_ALLOWANCE // limits.MIB} MiB",
        f"JSON | {limits.MAX_LINE_BYTES // limits.MIB} MiB",
        f"playlist | {limits.MAX_PLAYLIST_TRACKS:,}",
        "Nesting of JSON",
    ):
        assert figure in text
    assert f"longer than {decoding.MAX_SECONDS // 3600} hours" in (DOCS / "audio.md").read_text()


@pytest.mark.parametrize(
    "read, text",
    [
        (read_playlists, '{"playlists": [{"tracks": [{"track_uri": "a"}], "x": DEEP}]}'),
        (read_playlists, '["a"]\nDEEP\n'),
        (read_tracks, '[{"track_id": "a", "title": DEEP}]'),
        (read_challenge, '{"playlists": [{"pid": 1, "tracks": DEEP}]}'),
    ],
)
def test_every_json_reader_refuses_deep_nesting(tmp_path, read, text):
    (tmp_path / "a.json").write_text(text.replace("DEEP", DEEP))
    with pytest.raises(InputError, match=r"a\.json: JSON nesting is too deep"):
        read(tmp_path / "a.json")


def test_many_small_members_count_together(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ZIP_BYTES", 20)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(5):
            archive.writestr(f"{number}.txt", "1 2 3")
    with pytest.raises(InputError, match="larger than the limit"):
        read_playlists(tmp_path / "a.zip")


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.m3u", "a\nb\nc\n"),
        ("a.json", '[["a", "b", "c"]]'),
        ("a.json", json.dumps({"playlists": [{"tracks": [{"track_uri": "a"}] * 3}]})),
    ],
)
def test_playlist_length_in_m3u_and_json(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr(limits, "MAX_PLAYLIST_TRACKS", 2)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="has 3 tracks; the limit is 2"):
        read_playlists(tmp_path / name)

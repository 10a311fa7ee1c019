import shutil

import polars as pl
import pytest

from jplcont import InputError
from jplcont.data.audio.mel import clip_codes
from jplcont.data.catalog import Catalog
from jplcont.recommend.additions import _in_library
from jplcont.recommend.new_files import beside_added, named_files
from jplcont.system.checksum import checksum

NOTHING = Catalog.from_ids([])


@pytest.fixture
def known(tmp_path):
    """A library of one file, and one that was added to it."""
    sounds = {"A/01.mp3": "a", "copy/A/01.mp3": "a", "B/02.mp3": "bb", "C/01.mp3": "ccc"}
    for name, sound in (sounds | {"C/02.mp3": "cccc", "C/03.mp3": "c"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(sound)
    paths = [str(tmp_path / name) for name in ("A/01.mp3", "B/02.mp3")]
    frame = pl.DataFrame({"track_id": ["../A/01.mp3", "02"], "audio_path": paths})
    return Catalog.from_frame(frame.with_columns(title=pl.lit("Intro"), artist=pl.lit("Zoé")))


def test_a_known_file_keeps_its_id_and_a_namesake_takes_no_ones(known, tmp_path):
    for name, track_id in ("A/01.mp3", "../A/01.mp3"), ("copy", "../A/01.mp3"), ("B", "02"):
        assert list(named_files([tmp_path / name], known, NOTHING)) == [track_id]
    files = named_files([tmp_path / "C"], known, NOTHING)
    assert sorted(path.name for path in files.values()) == ["01.mp3", "02.mp3", "03.mp3"]
    assert not files.keys() & set(known.ids)


def test_where_ids_are_not_paths_a_stem_is_the_id(known, tmp_path):
    numbered, files = Catalog.from_ids(["02"]), [tmp_path / "C/02.mp3", tmp_path / "B/02.mp3"]
    assert named_files(files[:1], numbered, NOTHING) == {"02": files[0]}
    with pytest.raises(InputError, match="would get the same id"):
        named_files(files, numbered, NOTHING)


def test_only_the_same_recording_or_a_path_in_the_details_replaces_an_added_track(corpus, tmp_path):
    songs, path = sorted((corpus / "audio").iterdir())[:3], tmp_path / "intro.wav"
    added = {}
    for song, track_id in zip(songs * 2, ["intro", str(path), f"{path} (2)"] * 2, strict=True):
        shutil.copy(song, path)
        assert beside_added({"intro": path}, NOTHING, added, NOTHING) == {track_id: path}
        added[track_id] = checksum(clip_codes(path))
    added = {"intro": added["intro"]}
    tied = Catalog.from_frame(pl.DataFrame({"track_id": ["intro"], "audio_path": ["intro.wav"]}))
    assert beside_added({"intro": path}, NOTHING, added, tied) == {"intro": path}
    with pytest.raises(InputError, match="not the recording that was added as 'intro'"):
        beside_added({"intro": path}, NOTHING, added, Catalog.from_ids(["intro"]))


def test_a_file_that_the_model_was_trained_with_is_not_decoded(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(
        "jplcont.recommend.new_files.decoded", lambda paths: decoded.extend(paths) or []
    )
    files = {str(tmp_path / "01.mp3"): tmp_path / "01.mp3"}
    assert beside_added(files, Catalog.from_ids(list(files)), {}, NOTHING) == files
    assert not decoded


def test_an_added_file_gives_way_to_its_copy_in_the_library(known):
    added = pl.DataFrame(
        {
            "track_id": ["01", "/new/01.mp3", "chosen", "01", "01"],
            "title": ["Intro", "Intro", "Intro", "Other", None],
        }
    ).with_columns(artist=pl.lit("Zoé"), audio_path=pl.lit("/new/01.mp3"))
    assert _in_library(added, known).tolist() == [True, True, False, False, False]

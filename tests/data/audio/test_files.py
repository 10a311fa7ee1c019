import unicodedata

import polars as pl
import pytest

from jplcont.data.audio.files import find_audio, match_audio
from jplcont.data.catalog import Catalog
from jplcont.errors import InputError
from tests.support import scanned

NAMES = [
    "007.mp3",
    "4uLU6hMCjMI75M1A2tKUQC.MP3",
    "A/b.mp3",
    "A/01.flac",
    "B/01.flac",
    "01.flac",
    "Live/A/b.mp3",
    "deep/er/Mr. X.ogg",
    "Roll%20On/c.mp3",
    unicodedata.normalize("NFD", "Déjà.opus"),
]


@pytest.fixture
def folder(tmp_path):
    for name in [*NAMES, "._007.mp3", "A/007.jpg", "__MACOSX/007.mp3"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def match_ids(folder, *ids):
    return match_audio(folder, Catalog.from_ids(ids))


def match_paths(folder, paths):
    frame = pl.DataFrame({"track_id": paths.keys(), "audio_path": paths.values()})
    return match_audio(folder, Catalog.from_frame(frame))


@pytest.mark.parametrize(
    ("track_id", "name"),
    [
        ("007", "007.mp3"),
        ("spotify:track:4uLU6hMCjMI75M1A2tKUQC", NAMES[1]),
        ("4uLU6hMCjMI75M1A2tKUQC.mp3", NAMES[1]),
        ("Mr. X", "deep/er/Mr. X.ogg"),
        ("er/Mr. X.OGG", "deep/er/Mr. X.ogg"),
        ("Déjà", NAMES[-1]),
        ("01.flac", "01.flac"),
        ("../Roll On/c.mp3", "Roll%20On/c.mp3"),
        ("c", "Roll%20On/c.mp3"),
        ("B/01", "B/01.flac"),
        ("A/b.mp3", "A/b.mp3"),
        ("../Music/A/b.mp3", "A/b.mp3"),
        ("E:\\Music\\A\\b.mp3", "A/b.mp3"),
        ("/Music/Live/A/b.mp3", "Live/A/b.mp3"),
    ],
)
def test_an_id_finds_its_file(folder, track_id, name):
    match = match_ids(folder, "7", track_id)
    assert match.files == {track_id: folder / name}
    assert len(match.unmatched) == len(NAMES) - 1


def test_an_ambiguous_name_is_reported_not_guessed(folder):
    match = match_ids(folder, "Mr. X", "01", "b.mp3", "007")
    assert list(match.files) == ["Mr. X", "007"]
    assert list(match.ambiguous) == ["01", "b.mp3"]
    assert match.ambiguous["b.mp3"] == [folder / "A/b.mp3", folder / "Live/A/b.mp3"]


def test_a_file_goes_to_the_ids_that_name_it_best(folder):
    ids = ["E:/other/Mr. X.ogg", "E:/deep/er/Mr. X.ogg", "../deep/er/Mr. X.ogg", "Mr. X"]
    assert list(match_ids(folder, *ids).files) == ids[1:]
    assert len(match_ids(folder, "../Roll On/c.mp3", "../Roll%20On/c.mp3").files) == 2


def test_a_path_in_the_table_overrides_the_id(folder):
    paths = {"007": "gone/007.mp3", "b": "../B/01.flac", "c": str(folder / "007.mp3"), "d": "b.mp3"}
    match = match_paths(folder / "A", paths | {"01": ""})
    found = {track_id: path.resolve() for track_id, path in match.files.items()}
    names = {"b": "B/01.flac", "c": "007.mp3", "d": "A/b.mp3", "01": "A/01.flac"}
    assert found == {track_id: folder.resolve() / name for track_id, name in names.items()}
    assert (match.missing, len(match.unmatched)) == ({"007": "gone/007.mp3"}, 0)
    assert match_paths(folder, {"x": "Déjà.OPUS"}).files["x"].exists()


def test_linked_folders_are_followed_once(folder):
    (folder / "A" / "linked").symlink_to(folder / "B")
    (folder / "A" / "loop").symlink_to(folder / "A")
    assert find_audio(folder / "A") == ["01.flac", "b.mp3", "linked/01.flac"]


def test_no_match_shows_examples(folder):
    with pytest.raises(
        InputError, match=r"ids look like 'x1', but files are named like '007\.mp3'"
    ):
        scanned(folder, Catalog.from_ids(["x1", "x2"]))
    with pytest.raises(InputError, match="'b' fits both"):
        scanned(folder, Catalog.from_ids(["b"]))
    with pytest.raises(InputError, match="nowhere: no such audio folder"):
        match_ids(folder / "nowhere", "007")


def test_a_namesake_in_another_folder_is_not_the_track(folder):
    assert list(match_ids(folder, "E:/other/Mr. X.ogg", "007").files) == ["007"]

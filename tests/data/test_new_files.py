import polars as pl
import pytest

from jplcont import InputError
from jplcont.additions import _in_library
from jplcont.data.catalog import Catalog
from jplcont.data.new_files import named_files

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


@pytest.mark.parametrize("first_id", ["7", "../A/01.mp3"])
@pytest.mark.parametrize("given", ["C/02.mp3", "C"])
def test_a_namesake_never_replaces_an_added_file(known, tmp_path, first_id, given):
    model = Catalog(known.frame.with_columns(track_id=pl.Series([first_id, "02"])))
    added, namesake = tmp_path / "B/02.mp3", tmp_path / "C/02.mp3"
    assert named_files([added], model, NOTHING, ["02"]) == {"02": added}
    namesake.write_text("cc")  # of the same size
    for _ in "beside it", "once it is gone":
        files = named_files([tmp_path / given], model, NOTHING, ["02"])
        assert "02" not in files and namesake in files.values()
        added.unlink(missing_ok=True)


def test_an_added_file_gives_way_to_its_copy_in_the_library(known):
    added = pl.DataFrame(
        {
            "track_id": ["01", "/new/01.mp3", "chosen", "01", "01"],
            "title": ["Intro", "Intro", "Intro", "Other", None],
        }
    ).with_columns(artist=pl.lit("Zoé"), audio_path=pl.lit("/new/01.mp3"))
    assert _in_library(added, known).tolist() == [True, True, False, False, False]

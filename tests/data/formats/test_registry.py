"""A format that is added to the table is read wherever the others are."""

import gzip
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from jplcont import InputError, read_playlists
from jplcont.data.formats import registry
from jplcont.data.formats.assemble import from_lists

TOY = b'<?xml version="1.0"?><mix><track track_id="a.mp3" title="Salt"/><track track_id="b"/></mix>'


def read_toy(file):
    if file.suffix != ".toy":
        return None
    tracks = [track.attrib for track in ElementTree.fromstring(file.data)]
    if not tracks:
        raise InputError("has no tracks")
    return from_lists([tracks], [file.name], file.folder)


@pytest.fixture
def toy(monkeypatch):
    one = SimpleNamespace(suffixes=frozenset({".toy"}), read=read_toy)
    monkeypatch.setattr(registry, "FORMATS", [one, *registry.FORMATS])


def test_without_its_line_the_format_is_unknown(tmp_path):
    (tmp_path / "gym.toy").write_bytes(TOY)
    assert not registry.is_playlist_suffix(".toy")
    with pytest.raises(InputError, match="is an HTML or XML page"):
        read_playlists(tmp_path / "gym.toy")


def test_a_file_of_a_new_format(tmp_path, toy):
    (tmp_path / "gym.toy").write_bytes(TOY)
    playlists = read_playlists(tmp_path / "gym.toy")
    assert (playlists.to_lists(), playlists.names) == ([["a.mp3", "b"]], ["gym"])
    assert playlists.catalog.frame["title"].to_list() == ["Salt", None]
    assert playlists.folders == {0: str(tmp_path.resolve())}
    assert registry.is_playlist_suffix(".TOY")


def test_a_folder_and_a_zip_of_a_new_format(tmp_path, toy):
    folder = tmp_path / "mixes"
    folder.mkdir()
    (folder / "1.TOY.gz").write_bytes(gzip.compress(TOY))
    (folder / "2.m3u").write_text("c.mp3\n")
    (folder / "tracks.toy").write_bytes(TOY)  # only a table of that name is passed over
    for path in folder, shutil.make_archive(folder, "zip", folder):
        playlists = read_playlists(path)
        assert playlists.to_lists() == [["a.mp3", "b"], ["c.mp3"], ["a.mp3", "b"]]
        assert playlists.names == ["1", "2", "tracks"]


def test_a_refusal_names_the_file(tmp_path, toy):
    (tmp_path / "gym.toy").write_text("<mix/>")
    for path in tmp_path, tmp_path / "gym.toy":
        with pytest.raises(InputError, match=r"gym\.toy: has no tracks"):
            read_playlists(path)


@pytest.mark.parametrize("lists", [[], [[]], [["007", "7", "007"], [], ["7"]]])
def test_plain_lists_come_back(lists):
    playlists = from_lists(lists)
    assert (playlists.to_lists(), playlists.names) == (lists, [None] * len(lists))

"""What an audio folder adds to the catalogue, and how the workdir keeps it."""

import json
import os
import shutil
from contextlib import closing

import polars as pl
import pytest

from jplcont import InputError
from jplcont.data.audio import extraction, store, tags
from jplcont.data.catalog import Catalog
from jplcont.pipeline.inputs import Inputs
from jplcont.pipeline.remembered import Settings
from jplcont.system.workdir import Workdir
from tests.data.audio.tagged_audio import write_tagged
from tests.support import scanned

ONE, TWO = "4uLU6hMCjMI75M1A2tKUQC", "5UY7vLvGb462yvz9bcQZV5"


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    """Works in this process, which is quicker, and records the files whose tags are read."""
    names = []

    def in_this_process(work, jobs, workers):
        for job in jobs:
            names.extend(path.name for path in (job if isinstance(job, list) else []))
            yield job, work(job)

    for module in tags, extraction:
        monkeypatch.setattr(module, "in_workers", in_this_process)
    return names


@pytest.mark.parametrize(
    "track_id, names, added",
    [
        ("a", ["x/a.mp3", "x/b.mp3", "x/c.mp3", "y/c.mp3"], ["b", "x/c.mp3", "y/c.mp3"]),
        ("a", ["a.mp3", "gone.mp3"], ["gone.mp3"]),
        (
            f"spotify:track:{ONE}",
            [f"{ONE}.mp3", f"{TWO}.mp3", "b.mp3"],
            [f"spotify:track:{TWO}", "b.mp3"],
        ),
        ("../Music/x/a.mp3", ["x/a.mp3", "x/b.mp3"], ["x/b.mp3"]),
        ("a.mp3", ["a.mp3", "b.mp3", os.fsdecode(b"\xe9.mp3")], ["b.mp3"]),
    ],
)
def test_other_files_become_tracks_with_ids_like_the_rest(tmp_path, track_id, names, added):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    given = pl.DataFrame({"track_id": ["gone", track_id], "audio_path": ["no.mp3", None]})
    library = scanned(tmp_path, Catalog.from_frame(given))
    assert library.playlists.catalog.ids == ["gone", track_id, *added]
    assert list(library.files.values()) == [tmp_path / name for name in names[: 1 + len(added)]]


def test_a_file_that_the_table_reaches_by_a_detour_is_not_added_again(tmp_path):
    write_tagged(tmp_path / "music" / "a.mp3")
    given = Catalog.from_frame(pl.DataFrame({"track_id": ["7"], "audio_path": ["../music/a.mp3"]}))
    assert scanned(tmp_path / "music", given).playlists.catalog.ids == ["7"]


@pytest.fixture
def collection(tmp_path):
    for name in "abcde":
        write_tagged(tmp_path / "music" / f"{name}.mp3", title=name * 3, artist="Zoé", album="LP")
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists" / "mix.m3u").write_text(
        "#EXTINF:1,Given - Name\n../music/a.mp3\n"
        "#EXTINF:1,All - Known\n#EXTALB:EP\n../music/b.mp3\n../music/c.mp3\n../music/d.mp3\n"
    )
    return tmp_path


def stored(folder, command, **flags):
    given = {"playlists": str(folder / "lists"), "audio": str(folder / "music")}
    with closing(Workdir(folder / "work")) as workdir:
        given = flags if workdir.exists else given | flags
        inputs = Inputs(workdir, Settings.of(command, None, given, workdir.settings))
        inputs.check_for(command)
        inputs.store()
        return inputs, inputs.content if command != "prepare" else None


def test_tags_fill_the_gaps_and_later_commands_need_no_files(collection, opened):
    first, content = stored(collection, "spectrograms")
    assert first.playlists.catalog.frame.drop("audio_path").rows() == [
        ("../music/a.mp3", "Name", "Given", "LP"),
        ("../music/b.mp3", "Known", "All", "EP"),
        ("../music/c.mp3", "ccc", "Zoé", "LP"),
        ("../music/d.mp3", "ddd", "Zoé", "LP"),
        ("e.mp3", "eee", "Zoé", "LP"),
    ]
    assert first.playlists.catalog.frame["audio_path"][4] == str(collection / "music" / "e.mp3")
    assert content.ids == first.playlists.catalog.ids
    assert [first.summary[name] for name in ("with_audio", "only_audio", "with_tags")] == [5, 1, 4]
    assert opened == ["a.mp3", "c.mp3", "d.mp3", "e.mp3"]

    shutil.rmtree(collection / "music")
    shutil.rmtree(collection / "lists")
    later, _ = stored(collection, "cnn")
    assert later.playlists.catalog.frame.equals(first.playlists.catalog.frame)
    assert (later.cache_key, later.summary) == (first.cache_key, first.summary)


def test_a_file_is_one_track_however_the_playlists_spell_it(collection):
    music, table = collection / "music", collection / "tracks.csv"
    entries = f"{music}/a.mp3", f"file://{music}/%62.mp3", r"E:\Music\c.mp3", "../music/gone.mp3"
    (collection / "lists" / "other.m3u").write_text("\n".join(entries))
    table.write_text("track_id,title\n../music/d.mp3,Dee\na.mp3,Corrected\n")
    first, content = stored(collection, "spectrograms", tracks=str(table))
    expected = [["a.mp3", "b.mp3", "c.mp3", f"../music/{last}.mp3"] for last in ("d", "gone")]
    assert first.playlists.to_lists() == expected
    assert (first.summary["tracks"], first.summary["with_audio"], len(content.ids)) == (5, 5, 5)
    assert first.playlists.catalog.frame["title"][:4].to_list() == [
        "Corrected",
        "Known",
        "ccc",
        "Dee",
    ]

    assert first.summary["without_audio"] == {"count": 1, "such_as": ["../music/gone.mp3"]}

    shutil.rmtree(music)
    later, _ = stored(collection, "cnn")
    assert (later.playlists.to_lists(), later.summary) == (expected, first.summary)


def test_a_name_is_the_file_beside_its_playlist(tmp_path):
    for name in "A/1", "A/2", "A/3", "A/solo", "B/1", "B/2":
        write_tagged(tmp_path / "music" / f"{name}.mp3", title=name)
    for album in "AB":  # B's third file has been deleted
        (tmp_path / "music" / album / "album.m3u").write_text(
            "#EXTINF:1,First\n1.mp3\n2.mp3\n3.mp3\n" + "solo.mp3" * (album == "A")
        )
    playlists = stored(tmp_path, "prepare", playlists=str(tmp_path / "music"))[0].playlists
    assert playlists.to_lists() == [
        ["A/1.mp3", "A/2.mp3", "3.mp3", "solo.mp3"],
        ["B/1.mp3", "B/2.mp3", "B/3.mp3"],
    ]
    titles = playlists.catalog.take(playlists.tracks.values).frame["title"]
    assert titles.to_list() == ["A/1", "A/2", "A/3", "A/solo", "B/1", "B/2", None]


def test_a_changed_tag_changes_the_recipe_and_nothing_else_does(collection, opened):
    first, _ = stored(collection, "prepare")
    opened.clear()
    (collection / "music" / "d.mp3").touch()
    assert stored(collection, "prepare")[0].cache_key == first.cache_key

    path = collection / "music" / "c.mp3"
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"ccc", b"New"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as tag editors offer to
    second, _ = stored(collection, "prepare")
    assert second.playlists.catalog.frame["title"][2] == "New"
    assert (
        second.cache_key != first.cache_key and second.summary["digest"] == first.summary["digest"]
    )
    assert opened == ["d.mp3", "c.mp3"]


def test_spectrograms_follow_a_folder_that_only_prepare_has_seen_change(collection):
    stored(collection, "spectrograms")
    (collection / "music" / "e.mp3").rename(collection / "music" / "f.mp3")
    stored(collection, "prepare")
    inputs, content = stored(collection, "cnn")
    assert content.ids == inputs.playlists.catalog.ids and content.ids[-1] == "f.mp3"


def test_a_workdir_without_a_library_needs_no_files_either(collection):
    (collection / "music" / "e.mp3").unlink()
    first, _ = stored(collection, "spectrograms")
    with closing(Workdir(collection / "work")) as workdir:
        workdir.build("spectrograms", first._library_key, lambda _: first.extract_share())
    path = collection / "work" / "workdir.json"
    manifest = json.loads(path.read_text())
    del manifest["stages"]["library"]
    for entry in manifest["stages"].values():
        del entry["sizes"]
    path.write_text(json.dumps(manifest))
    shutil.rmtree(collection / "music")
    inputs, content = stored(collection, "cnn")
    assert (inputs.cache_key, len(content.ids)) == (first._read_key, 4)


def test_the_spectrogram_index_is_parsed_once(collection, monkeypatch):
    stored(collection, "spectrograms")
    shutil.rmtree(collection / "music")
    reads, read = [], store._read_index
    monkeypatch.setattr(store, "_read_index", lambda folder: reads.append(1) or read(folder))
    stored(collection, "cnn")
    assert len(reads) == 1


def test_the_cold_protocol_needs_content(collection):
    flags = {"playlists": str(collection / "lists"), "split.protocol": "cold"}
    inputs = Inputs(Workdir(collection / "work"), Settings.of("run", None, flags, {}))
    with pytest.raises(InputError, match="protocol=cold needs --audio"):
        inputs.check_for("run")

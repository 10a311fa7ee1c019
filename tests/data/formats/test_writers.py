import csv
import io

import numpy as np
import pytest

from jplcont import read_playlists
from jplcont.data.formats.vectors import writing
from jplcont.data.formats.vectors.reading import read_vectors
from jplcont.data.formats.vectors.writing import write_vectors
from jplcont.data.formats.writers import as_csv, as_m3u

IDS = ["-abc", "'=1", "007", "Zoé - 100%", "a%20b", "#1", 'x,"y"', "./a\\b", "a\u3000b\nc", "'q"]


def track(track_id, score=-1.5, **details):
    unknown = dict.fromkeys(["title", "artist", "audio_path", "reason"])
    return {"track_id": track_id, "score": score} | unknown | details


def read_back(path, text):
    path.write_text(text)
    return read_playlists(path)


def test_formulas_stay_text_and_scores_stay_numbers():
    cells = [f"{start}1+1" for start in "=+-@\t\r"]
    answer = [track(cell, title=cell, artist=cell, reason=cell) for cell in cells]
    header, *rows = csv.reader(io.StringIO(as_csv([[], answer]), newline=""))
    assert header == ["playlist", "rank", "track_id", "title", "artist", "score", "reason"]
    for rank, (row, cell) in enumerate(zip(rows, cells, strict=True), 1):
        assert row == ["2", str(rank), *[f"'{cell}"] * 3, "-1.5", f"'{cell}"]


def test_csv_reads_back(tmp_path):
    answers = [[track(one, title="=a\nb") for one in IDS], [track("z", np.float32(2))]]
    playlists = read_back(tmp_path / "a.csv", as_csv(answers))
    assert playlists.to_lists() == [IDS, ["z"]]
    assert playlists.catalog.frame["title"][0] == "=a\nb"
    assert read_back(tmp_path / "b.csv", "pid,item\n1,'-abc\n").to_lists() == [["'-abc"]]


@pytest.mark.parametrize("path", [None, "/music/50%25 b.mp3", "#a\r\n/etc/b.mp3"])
def test_m3u_reads_back_and_has_one_entry_a_track(tmp_path, path):
    text = as_m3u([track(one, title="a\n/x\r/y\u2028/z", audio_path=path) for one in IDS])
    assert read_back(tmp_path / "a.m3u8", text).to_lists() == [IDS]
    assert sum(not line.startswith("#") for line in text.splitlines()) == len(IDS)


def test_m3u_gives_players_the_path_and_the_name():
    answer = [track("7", title="Été", artist="Zoé", audio_path="/m/a b.mp3"), track("c.mp3")]
    assert as_m3u(answer) == "#EXTM3U\n#EXTINF:-1,Zoé - Été\n#JPLCONT-ID:7\n/m/a b.mp3\nc.mp3\n"


def test_vectors_read_back_exactly_here_and_in_gensim(tmp_path, monkeypatch):
    from gensim.models import KeyedVectors

    monkeypatch.setattr(writing, "BLOCK_BYTES", 10)
    vectors = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", "f4", (len(IDS), 3))
    vectors[:] = np.random.default_rng(0).normal(size=vectors.shape) * [1, 1e-20, 1e20]
    write_vectors(tmp_path / "v1.0", IDS, vectors)
    npz, word2vec = tmp_path / "v1.0.npz", tmp_path / "v1.0.txt"
    for ids, values in read_vectors(npz), read_vectors(word2vec):
        assert ids == IDS
        np.testing.assert_array_equal(values, vectors)
    with np.load(npz, allow_pickle=False) as arrays:
        assert arrays["track_ids"].tolist() == IDS
    loaded = KeyedVectors.load_word2vec_format(word2vec)
    assert loaded.index_to_key[3] == "Zoé%20-%20100%25"
    np.testing.assert_array_equal(loaded.vectors, vectors)

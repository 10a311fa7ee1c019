import csv
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

from jplcont.data.audio.mel import log_mel
from jplcont.data.demo_corpus import write_demo_corpus


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_corpus(folder, tracks=300, playlists=1500, seconds=1.0)
    return folder


@pytest.fixture(scope="module")
def playlists(folder):
    return [line.split() for line in (folder / "playlists.txt").read_text().splitlines()]


def test_the_files_agree_and_some_tracks_are_unplayed(folder, playlists):
    with (folder / "tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["track_id", "title", "artist", "album"]
    ids = {row["track_id"] for row in rows}
    assert ids == {path.stem for path in (folder / "audio").glob("*.wav")}
    plays = Counter(track for playlist in playlists for track in playlist)
    assert (len(playlists), len(ids), len(ids & set(plays)), len(plays)) == (1500, 300, 285, 285)
    assert max(plays.values()) > 3 * np.median(list(plays.values()))
    assert all(len(set(playlist)) == len(playlist) for playlist in playlists)


def test_the_last_track_predicts_the_next_far_better_than_popularity(playlists):
    followers, plays = defaultdict(Counter), Counter()
    for playlist in playlists:
        plays.update(playlist[:-1])
        for track, follower in pairwise(playlist[:-1]):
            followers[track][follower] += 1
    by_order = np.mean([p[-1] in dict(followers[p[-2]].most_common(10)) for p in playlists])
    by_popularity = np.mean([p[-1] in dict(plays.most_common(10)) for p in playlists])
    assert by_order > 3 * by_popularity


def test_tracks_that_sound_alike_are_played_together(folder, playlists):
    paths = sorted((folder / "audio").iterdir())
    sounds = np.stack([log_mel(path).mean(axis=0) for path in paths])
    distances = np.linalg.norm(sounds[:, None] - sounds, axis=-1) + np.diag([np.inf] * len(paths))
    adjacent = {frozenset(pair) for playlist in playlists for pair in pairwise(playlist)}
    nearest = zip(paths, distances.argmin(axis=1), strict=True)
    share = np.mean([frozenset([path.stem, paths[n].stem]) in adjacent for path, n in nearest])
    assert share > 4 * len(adjacent) / (300 * 299 / 2)


def test_a_seed_fixes_every_byte(tmp_path):
    def contents(name, seed):
        write_demo_corpus(tmp_path / name, seed, tracks=6, playlists=5, seconds=0.1)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert contents("a", 1) == contents("b", 1) != contents("c", 2)

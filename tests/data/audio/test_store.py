import json
import os
import pickle
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont.data.audio import store
from jplcont.data.audio.store import BANDS, DB_FLOOR, DB_STEP, SpectrogramStore, quantise
from jplcont.errors import InputError
from launch.benchmarks.synthetic import write_store

RNG = np.random.default_rng(0)
CLIPS = [RNG.integers(1, 256, (n, BANDS), np.uint8) for n in RNG.integers(1, 30, 140)]
IDS = [f"曲 {n}" for n in RNG.permutation(len(CLIPS))]


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """A shard for every clip: more than a store will map."""
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "_SHARD_CLIPS", 1)
        write_store(folder, IDS, iter(CLIPS))
    return SpectrogramStore(folder)


@given(st.lists(st.tuples(st.integers(0, 139), st.integers(0, 35))), st.integers(1, 35))
def test_read_equals_slicing_and_padding(sharded, picks, frames):
    indices, starts = np.array(picks, np.int64).reshape(-1, 2).T
    codes, lengths = sharded.read(indices, frames, starts)
    assert (codes.dtype, lengths.dtype) == (np.uint8, np.int32)
    assert codes.shape == (len(picks), frames, BANDS)
    for row, (index, start) in enumerate(picks):
        part = CLIPS[index][start : start + frames]
        assert lengths[row] == len(part)
        np.testing.assert_array_equal(codes[row], np.pad(part, ((0, frames - len(part)), (0, 0))))


def open_descriptors():
    return len(list(Path("/dev/fd").iterdir()))


def test_threads_read_a_pickled_store_with_few_descriptors(sharded, monkeypatch):
    monkeypatch.setattr(store, "_MAPPED_SHARDS", 4)
    assert len(pickle.dumps(sharded)) < 400
    copy, descriptors = pickle.loads(pickle.dumps(sharded)), open_descriptors()
    assert (copy.ids, copy.frames.tolist()) == (IDS, [len(clip) for clip in CLIPS])
    with ThreadPoolExecutor(4) as pool:
        for codes, _ in pool.map(copy.read, [np.arange(len(copy))] * 8, [1] * 8):
            np.testing.assert_array_equal(codes, [clip[:1] for clip in CLIPS])
    assert open_descriptors() <= descriptors + 4


def test_codes_are_within_half_a_step_and_saturate():
    db = np.linspace(-100, 43, 1001)
    assert np.abs(DB_FLOOR + DB_STEP * quantise(db) - db).max() <= DB_STEP / 2
    assert quantise(np.array([-500.0, 500.0])).tolist() == [0, 255]


def test_the_fingerprint_follows_the_content_alone(sharded, tmp_path):
    write_store(tmp_path, IDS, CLIPS)
    assert SpectrogramStore(tmp_path).fingerprint == sharded.fingerprint
    write_store(tmp_path, IDS, [*CLIPS[:-1], CLIPS[-1] // 2])
    assert SpectrogramStore(tmp_path).fingerprint != sharded.fingerprint
    assert len(list(tmp_path.glob("*.u8"))) == 1


def test_format_version_1_stays_readable(tmp_path):
    data = bytes([7] * 128 + [9] * 256)
    (tmp_path / "clips-0.u8").write_bytes(data)
    listing = [["a", "", "clips-0", 1, 2, zlib.crc32(data[128:]), ""]]
    (tmp_path / "clips-0.json").write_text(json.dumps(listing))
    (tmp_path / "store.json").write_text(
        '{"version": 1, "complete": true, "fingerprint": "f", "shards": ["clips-0"], "ids": ["a"],'
        ' "shard": [0], "row": [1], "frames": [2], "skipped": {"b": "b.mp3: the file is empty"}}'
    )
    opened = SpectrogramStore(tmp_path)
    assert opened.read(np.array([0]), 3)[0][0, :, 0].tolist() == [9, 9, 0]
    assert opened.skipped == {"b": "b.mp3: the file is empty"}
    assert [(e.track_id, e.row, e.frames) for e in store.stored_entries(tmp_path)] == [("a", 1, 2)]


def test_missing_and_newer_stores_are_refused(tmp_path):
    with pytest.raises(InputError, match="missing or incomplete"):
        SpectrogramStore(tmp_path)
    (tmp_path / "store.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer jplcont"):
        SpectrogramStore(tmp_path)
    with pytest.raises(InputError, match="newer jplcont"):
        write_store(tmp_path, IDS, CLIPS)


@pytest.mark.parametrize("mapped", [0, 1])
def test_a_cut_shard_is_reported(tmp_path, monkeypatch, mapped):
    monkeypatch.setattr(store, "_MAPPED_SHARDS", mapped)
    write_store(tmp_path, IDS, CLIPS)
    os.truncate(next(tmp_path.glob("*.u8")), 1000)
    with pytest.raises(InputError, match=r"\.u8: cannot be read"):
        SpectrogramStore(tmp_path).read(np.array([100]), 5)


def test_the_store_needs_only_numpy():
    heavy = "{'av', 'soxr', 'librosa', 'scipy', 'polars', 'joblib', 'tqdm', 'jax'}"
    script = f"import sys, jplcont.data.audio.extraction; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

import os
import pickle
import subprocess
import sys
from pathlib import Path

import librosa
import numpy as np
import pytest

from jplcont.data.audio import filterbank
from jplcont.data.audio.filterbank import mel_filterbank
from jplcont.data.audio.mel import log_mel
from jplcont.system.checksum import checksum

SIZES = 22_050, 1024, 128
SONG = Path(__file__).parents[2] / "inputs" / "audio" / "one_second.mp3"


@pytest.fixture
def cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    mel_filterbank(*SIZES)
    (path,) = (tmp_path / "jplcont").iterdir()
    return path


def in_a_new_process(**environment):
    """The checksum of a log-mel, and whether librosa was imported for it."""
    script = (
        "import sys, jplcont, jplcont.system.checksum as sums\n"
        "print(sums.checksum(jplcont.log_mel(sys.argv[1])), 'librosa' in sys.modules)"
    )
    command = [sys.executable, "-c", script, SONG]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


@pytest.mark.parametrize("rate, fft_size, bands", [SIZES, (16_000, 1024, 128), (22_050, 512, 40)])
def test_the_filterbank_is_librosas(cached, rate, fft_size, bands):
    expected = librosa.filters.mel(sr=rate, n_fft=fft_size, n_mels=bands).T
    for _ in range(2):
        weights = mel_filterbank(rate, fft_size, bands)
        np.testing.assert_allclose(weights, expected, rtol=1e-5, atol=1e-9, strict=True)


def test_a_later_process_does_not_import_librosa(cached):
    assert in_a_new_process() == [checksum(log_mel(SONG)), "False"]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: os.truncate(path, 5000),
    "one bit": flip_a_bit,
    "another shape": lambda path: np.savez(path, weights=np.ones((3, 3), np.float32)),
    "another name": lambda path: np.savez(path, other=np.ones(3)),
    "pickle": lambda path: path.write_bytes(pickle.dumps(Trap())),
    "pickle inside": lambda path: np.savez(path, weights=np.array([Trap()])),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_made_again(cached, monkeypatch, damage):
    expected = mel_filterbank(*SIZES)
    DAMAGE[damage](cached)
    np.testing.assert_array_equal(mel_filterbank(*SIZES), expected, strict=True)
    monkeypatch.delattr(filterbank, "_from_librosa")
    np.testing.assert_array_equal(mel_filterbank(*SIZES), expected, strict=True)


def test_neither_we_nor_numba_need_a_cache_that_can_be_written(tmp_path):
    (tmp_path / "a file").touch()  # Unlike permissions, this stops root too.
    found = in_a_new_process(
        XDG_CACHE_HOME=str(tmp_path / "a file"),
        NUMBA_CACHE_DIR="",
        # As if librosa's own folder were read-only.
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator,UserWideCacheLocator",
    )
    assert found == [checksum(log_mel(SONG)), "True"]

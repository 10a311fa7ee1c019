"""The paper's log-mel spectrogram.

Equal to librosa's `power_to_db(melspectrogram(y, sr=22050, n_fft=1024, hop_length=512,
n_mels=128), ref=1, top_db=None)`, transposed, but block by block and faster.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from jplcont.data.audio.decoding import SAMPLE_RATE, decode
from jplcont.data.audio.filterbank import mel_filterbank
from jplcont.data.audio.store import BANDS, CLIP_FRAMES, DB_FLOOR, quantise
from jplcont.errors import InputError

FFT_SIZE = 1024
HOP = 512
CLIP_SECONDS = 30
_WINDOW = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)  # The periodic Hann window.
_GROUP_BANDS = 16


def log_mel(path: Path | str) -> np.ndarray:
    """Decibels, float32 [frames, 128], of a whole file. Raises InputError if it is unusable."""
    return np.concatenate(list(_finite(decibels(decode(Path(path))), path)))


def clip_codes(path: Path | str) -> np.ndarray:
    """What the store holds for a file: uint8 [frames, 128] of its middle 30 s, or of all of it."""
    blocks = _finite(decibels(decode(Path(path), CLIP_SECONDS)), path)
    codes = np.concatenate([quantise(block) for block in blocks])
    return codes[max(len(codes) - CLIP_FRAMES, 0) // 2 :][:CLIP_FRAMES]


def decibels(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks of samples to blocks of centred log-mel frames, 1 + samples // HOP in all.

    Working block by block stays in the cache, and spares the page faults of clip-sized arrays.
    """
    from scipy.fft import rfft  # Twice as fast as NumPy's on float32.

    samples = padding = np.zeros(FFT_SIZE // 2, np.float32)
    for block in chain(blocks, [padding]):
        samples = np.concatenate([samples, block])
        if len(samples) < FFT_SIZE:
            continue
        shape = (1 + (len(samples) - FFT_SIZE) // HOP, FFT_SIZE)
        frames = np.ndarray(shape, np.float32, samples, strides=(4 * HOP, 4))  # They overlap.
        samples = samples[len(frames) * HOP :]
        mel = np.empty((len(frames), BANDS), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            power = np.abs(rfft(frames * _WINDOW))
            power *= power
            for bins, bands, weights in _filter_groups():
                np.matmul(power[:, bins], weights, out=mel[:, bands])
        yield 10 * np.log10(np.maximum(mel, 10 ** (DB_FLOOR / 10)))


@cache
def _filter_groups() -> list[tuple[slice, slice, np.ndarray]]:
    """The filterbank is zero away from its diagonal, so only these blocks need multiplying."""
    filterbank, groups = mel_filterbank(SAMPLE_RATE, FFT_SIZE, BANDS), []
    for first in range(0, BANDS, _GROUP_BANDS):
        bands = slice(first, first + _GROUP_BANDS)
        used = np.flatnonzero(filterbank[:, bands].any(axis=1))
        bins = slice(used[0], used[-1] + 1)
        groups.append((bins, bands, filterbank[bins, bands].copy()))
    return groups


def _finite(blocks: Iterable[np.ndarray], path: Path | str) -> Iterator[np.ndarray]:
    for block in blocks:
        if not np.isfinite(block).all():
            raise InputError(f"{path}: some samples are not finite, or far beyond full scale")
        yield block

"""The paper's log-mel spectrogram.

Equal to librosa's `power_to_db(melspectrogram(y, sr=22050, n_fft=1024, hop_length=512,
n_mels=128), ref=1, top_db=None)`, transposed, without the seconds that importing librosa takes.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jplcont.data.audio import SAMPLE_RATE, decode
from jplcont.data.store import BANDS, DB_FLOOR, quantise
from jplcont.errors import InputError

FFT_SIZE = 1024
HOP = 512
CLIP_SECONDS = 30
_BLOCK_FRAMES = 64  # A block's frames and spectra stay in the cache.


def log_mel(path: Path | str) -> np.ndarray:
    """Decibels, float32 [frames, 128], of a whole file. Raises InputError if it is unusable."""
    return _decibels(decode(Path(path)), path)


def clip_codes(path: Path | str) -> np.ndarray:
    """What the store holds for a file: uint8 [frames, 128] of its middle 30 s, or of all of it."""
    return quantise(_decibels(decode(Path(path), CLIP_SECONDS), path))


@cache
def mel_filterbank() -> np.ndarray:
    """Float32 [FFT bins, BANDS]: triangles of equal area, evenly spaced on Slaney's mel scale."""
    # The scale is linear up to 15 mel (1 kHz), then rises by a factor of 6.4 every 27 mel.
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / log_step, BANDS + 2)
    edges = 1000 * np.where(mels < 15, mels / 15, np.exp(log_step * (mels - 15)))
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)[:, None]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)


def mel_power(samples: np.ndarray) -> np.ndarray:
    """Float32 [1 + len(samples) // HOP, BANDS], of centred frames under a periodic Hann window."""
    from scipy.fft import rfft  # Faster than NumPy's on float32.

    frames = sliding_window_view(np.pad(samples, FFT_SIZE // 2), FFT_SIZE)[::HOP]
    window = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)
    power = np.empty((len(frames), BANDS), np.float32)
    for start in range(0, len(frames), _BLOCK_FRAMES):
        block = slice(start, start + _BLOCK_FRAMES)
        parts = rfft(frames[block] * window).view(np.float32)  # Real and imaginary in turn.
        parts *= parts
        np.matmul(parts[:, ::2] + parts[:, 1::2], mel_filterbank(), out=power[block])
    return power


def _decibels(samples: np.ndarray, path: Path | str) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        power = mel_power(samples)
    if not np.isfinite(power).all():
        raise InputError(f"{path}: some samples are not finite, or are far beyond full scale")
    return 10 * np.log10(np.maximum(power, 10 ** (DB_FLOOR / 10)))

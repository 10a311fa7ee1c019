"""librosa's mel filterbank, kept in the user's cache because librosa takes a second to import."""

from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from jplcont.errors import InputError
from jplcont.system.files import cache_folder, load_arrays, replacing

_UNUSABLE = (OSError, InputError, KeyError, RuntimeError)  # the last for want of a home folder


def mel_filterbank(rate: int, fft_size: int, bands: int) -> np.ndarray:
    """Float32 [FFT bins, bands]: triangles of equal area, evenly spaced on Slaney's mel scale."""
    name = f"mel-{rate}-{fft_size}-{bands}.npz"  # Unlike an npy, it has a checksum.
    with suppress(*_UNUSABLE):
        weights = load_arrays(cache_folder() / name)["weights"]
        if weights.shape == (fft_size // 2 + 1, bands) and weights.dtype == np.float32:
            return weights
    weights = _from_librosa(rate, fft_size, bands)
    with suppress(*_UNUSABLE):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with replacing(cache_folder() / name) as file:
            np.savez(file, weights=weights)
    return weights


def _from_librosa(rate: int, fft_size: int, bands: int) -> np.ndarray:
    import librosa  # It loads its parts on first use.
    import numba

    # Rounded once, at the end, as were the weights behind the spectrograms already stored.
    options: dict[str, Any] = {"sr": rate, "n_fft": fft_size, "n_mels": bands, "dtype": np.float64}
    try:
        weights = librosa.filters.mel(**options)
    except RuntimeError:  # numba wants a folder to write to, which a read-only system lacks.
        with TemporaryDirectory() as folder:
            numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
            weights = librosa.filters.mel(**options)
        numba.config.CACHE_DIR = ""  # type: ignore[attr-defined]
    return weights.T.astype(np.float32, "C")

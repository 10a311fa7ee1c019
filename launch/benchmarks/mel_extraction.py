"""Clips a second on one core: MP3 to stored log-mel, against librosa and against decoding alone."""

import statistics
import time
from pathlib import Path

import numpy as np

from jplcont.data.audio.decoding import SAMPLE_RATE
from jplcont.data.audio.files import find_audio
from jplcont.data.audio.mel import CLIP_SECONDS, FFT_SIZE, HOP, clip_codes
from jplcont.data.audio.store import BANDS
from jplcont.errors import InputError
from launch.benchmarks.stopwatch import seconds_of
from launch.benchmarks.synthetic import write_mp3, write_store

_CLIPS = 16
_SECONDS = 16


def measure(scratch: Path, clips: Path | None = None) -> dict[str, float]:
    """Medians of interleaved rounds over 30 s stereo 44.1 kHz MP3s, from `clips` or generated."""
    import av
    import librosa
    from threadpoolctl import threadpool_limits

    paths = _generated(scratch / "mp3") if clips is None else _sampled(clips)

    def ours() -> None:
        write_store(scratch / "store", [str(path) for path in paths], map(clip_codes, paths))

    def with_librosa() -> None:
        for path in paths:
            y, sr = librosa.load(path, sr=SAMPLE_RATE)
            power = librosa.feature.melspectrogram(
                y=y, sr=sr, n_fft=FFT_SIZE, hop_length=HOP, n_mels=BANDS
            )
            librosa.power_to_db(power, ref=1, top_db=None)

    def decoding_alone() -> None:
        for path in paths:
            with av.open(str(path)) as container:
                for _ in container.decode(audio=0):
                    pass

    systems = {"ours": ours, "librosa": with_librosa, "decoding alone": decoding_alone}
    for system in systems.values():
        system()  # Warms up, and loads the BLAS libraries that are limited next.
    rates: dict[str, list[float]] = {name: [] for name in systems}
    deadline = time.perf_counter() + _SECONDS
    with threadpool_limits(1):
        while len(rates["ours"]) < 3 or time.perf_counter() < deadline:
            for name, system in systems.items():
                rates[name].append(len(paths) / seconds_of(system))
    return {name: statistics.median(values) for name, values in rates.items()}


def _sampled(folder: Path) -> list[Path]:
    names = [name for name in find_audio(folder) if name.lower().endswith(".mp3")]
    if not names:
        raise InputError(f"{folder}: no MP3 files")
    return [folder / name for name in names[:: max(len(names) // _CLIPS, 1)][:_CLIPS]]


def _generated(folder: Path) -> list[Path]:
    """Tones over noise, which fills every band as music does."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    rate = 2 * SAMPLE_RATE
    times = np.arange(CLIP_SECONDS * rate, dtype=np.float32) / rate
    paths = [folder / f"{number}.mp3" for number in range(_CLIPS)]
    for path in paths:
        tones = np.sin(2 * np.pi * rng.uniform(100, 2000, (2, 1)).astype(np.float32) * times)
        write_mp3(path, 0.3 * tones + 0.05 * rng.standard_normal(tones.shape, np.float32), rate)
    return paths

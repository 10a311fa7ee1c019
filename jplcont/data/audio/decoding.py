"""Audio files to mono samples at the paper's rate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jplcont.errors import InputError

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer

SAMPLE_RATE = 22_050
MAX_SECONDS = 4 * 3600
MIN_RATE = 1000  # Resampling from less would turn a small file into gigabytes.

# Containers that record their length. The others guess it from the first frames' bit rate.
_MEASURED_FORMATS = ("aiff", "ape", "asf", "caf", "flac", "matroska", "mov", "ogg", "wav", "wv")
_OTHER_FORMATS = ("aac", "ac3", "au", "dsf", "eac3", "mp3", "mpc", "mpc8", "tta", "w64")
# Playlist formats are left out, and no protocol is allowed, so a file can open nothing else.
_LOCAL_AUDIO_ONLY = {
    "format_whitelist": ",".join(_MEASURED_FORMATS + _OTHER_FORMATS),
    "protocol_whitelist": "none",
}
# Opening a file decodes its start to learn the streams' details, which tags do not need.
_NO_PROBING = {"probesize": "32", "analyzeduration": "1"}
_SHORT_SECONDS = 40  # Up to here, decoding everything is as fast as seeking.
_WARM_UP_SECONDS = 1  # After a seek, a decoder's first frames are wrong.
_BLOCK_SAMPLES = 1 << 16  # Few NumPy calls, on blocks that stay in the cache.
_READ_ATTEMPTS = 100
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def decode(path: Path, seconds: float = math.inf) -> Iterator[np.ndarray]:
    """Blocks of mono float32 samples at SAMPLE_RATE.

    They cover the whole file or, where seeking pays and works, only its middle `seconds`.
    """
    with open_audio(path) as (container, stream):
        length = container.duration / 1e6 if container.duration else math.inf
        if 0 < length <= _SHORT_SECONDS:
            yield from _resampled(decoded_frames(container, stream))
            return
        if container.format.name.split(",")[0] not in _MEASURED_FORMATS or length > MAX_SECONDS:
            ticks = sum(packet.duration or 0 for packet in _packets(container, stream))
            length = float(ticks * (stream.time_base or 0))
        _check_length(length)
    if length > seconds + 2 * _WARM_UP_SECONDS:
        # A file that cannot seek, or is shorter than it says, is decoded in full instead.
        with suppress(InputError), open_audio(path) as (container, stream):
            yield from _excerpt(container, stream, (length - seconds) / 2, seconds)
            return
    with open_audio(path) as (container, stream):
        yield from _resampled(decoded_frames(container, stream))


@contextmanager
def open_audio(
    path: Path, *, header_only: bool = False
) -> Iterator[tuple[InputContainer, AudioStream]]:
    """A file's container and first audio stream. Failures in the block become InputErrors."""
    import av

    # Before version 19, a tag that is not UTF-8 fails the whole file unless this is given.
    lenient: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    options = _LOCAL_AUDIO_ONLY | (_NO_PROBING if header_only else {})
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            raise ValueError("no such file")
        if not path.stat().st_size:
            raise ValueError("the file is empty")
        with (
            path.open("rb") as file,  # Given a name, FFmpeg would read it as a URL.
            av.open(file, "r", container_options=options, **lenient) as c,
        ):
            if not c.streams.audio or c.streams.audio[0].codec_context is None:
                raise ValueError("it has no audio stream that can be decoded")
            yield c, c.streams.audio[0]
    except av.FFmpegError as error:
        raise InputError(f"{path}: not audio in a supported format ({error.strerror})") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _excerpt(
    container: InputContainer, stream: AudioStream, start: float, seconds: float
) -> list[np.ndarray]:
    start += (container.start_time or 0) / 1e6
    container.seek(round((start - _WARM_UP_SECONDS) * 1e6))
    frames = decoded_frames(container, stream)
    first = next(frames, None)
    if first is None or first.time is None or first.time > start:
        raise ValueError("seeking failed")
    skip, wanted = round((start - first.time) * SAMPLE_RATE), round(seconds * SAMPLE_RATE)
    blocks = []
    for block in _resampled(chain([first], frames)):
        blocks.append(block[skip : skip + wanted])
        skip, wanted = max(skip - len(block), 0), wanted - len(blocks[-1])
        if not wanted:
            return blocks
    raise ValueError("the file ends early")


def _packets(container: InputContainer, stream: AudioStream) -> Iterator[Packet]:
    import av

    for _ in range(_READ_ATTEMPTS):
        with suppress(av.InvalidDataError):  # Reading again resumes after the damage.
            yield from container.demux(stream)
            return


def decoded_frames(container: InputContainer, stream: AudioStream) -> Iterator[AudioFrame]:
    """Every frame that can be decoded, from the current position on."""
    import av

    decode_packet = stream.codec_context.decode
    for packet in _packets(container, stream):
        try:
            yield from decode_packet(packet)
        except av.FFmpegError:
            continue  # A damaged packet must not cost the rest of the file.


def _mono_blocks(frames: Iterable[AudioFrame]) -> Iterator[tuple[int, np.ndarray]]:
    """(rate, samples). Files that were joined end to end can change rate and channels midway."""
    import av

    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # The FIFO would refuse the gaps that damage leaves.
        try:
            fifo.write(frame)
        except ValueError:  # It checks the format faster than we could.
            if block := fifo.read():
                yield block.rate, _mono(block)
            fifo = av.AudioFifo()
            fifo.write(frame)
        if fifo.samples >= _BLOCK_SAMPLES and (block := fifo.read()):
            yield block.rate, _mono(block)
    if block := fifo.read():
        yield block.rate, _mono(block)


def _mono(frame: AudioFrame) -> np.ndarray:
    """The mean of the channels, from -1 to 1. `to_ndarray().mean()` is many times slower."""
    dtype, count = np.dtype(_SAMPLE_TYPES[frame.format.packed.name]), frame.layout.nb_channels
    planes: Any = frame.planes  # They are buffers, which their type stubs do not say.
    if frame.format.is_planar:
        channels = [np.frombuffer(plane, dtype, frame.samples) for plane in planes]
    else:
        interleaved = np.frombuffer(planes[0], dtype, frame.samples * count)
        channels = [interleaved[channel::count] for channel in range(count)]
    mono = channels[0].astype(np.float32)
    for channel in channels[1:]:
        mono += channel
    mono *= 1 / count / (1 if dtype.kind == "f" else 2 ** (frame.format.bits - 1))
    return mono - 1 if dtype.kind == "u" else mono


def _resampled(frames: Iterable[AudioFrame]) -> Iterator[np.ndarray]:
    import soxr

    length = 0.0
    for rate, blocks in groupby(_mono_blocks(frames), itemgetter(0)):
        if rate < MIN_RATE:
            raise ValueError(f"its sample rate of {rate} Hz is below the limit of {MIN_RATE}")
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1, quality="HQ")  # librosa's default.
        for _, block in blocks:
            length += len(block) / rate
            _check_length(length)
            yield block if rate == SAMPLE_RATE else resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
    if not length:
        raise ValueError("no audio could be decoded")


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise ValueError(f"longer than the limit of {MAX_SECONDS / 3600:g} hours")

"""Generated data for benchmarks and tests: MPD-shaped playlists, MP3s and spectrograms."""

import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jplcont.data.audio import store
from jplcont.data.ragged import Ragged

MPD_PLAYLISTS = 1_000_000
MPD_TRACKS = 2_262_292
MPD_ENTRIES = 66_346_428
MPD_CLIPS = 1_375_634
_TRACKS_PER_TOPIC = 20_000
_ON_TOPIC = 0.8


def mpd_shaped(playlists: int, tracks: int, seed: int = 0) -> Ragged:
    """Playlists of 5 to 250 tracks (mean 66) in which every track occurs, most of them rarely.

    Track `t` belongs to topic `t % topics`, and a playlist keeps mostly to one topic, so there is
    something to learn. With fewer entries than tracks, only the first tracks occur.
    """
    rng = np.random.default_rng(seed)
    lengths = np.minimum(5 + rng.gamma(1.3, 48.5, playlists), 250).astype(np.int64)
    entries = int(lengths.sum())
    topics = max(tracks // _TRACKS_PER_TOPIC, 1)

    topic = np.repeat(rng.integers(topics, size=playlists, dtype=np.int32), lengths)
    strays = rng.random(entries, np.float32) > _ON_TOPIC
    topic[strays] = rng.integers(topics, size=int(strays.sum()), dtype=np.int32)

    # Ranks follow a power law of exponent 0.75 over the first half of a topic; the second half
    # only gets the single occurrence below, as half of MPD's tracks do.
    head = max(tracks // topics // 2, 1)
    ranks = (1 + rng.random(entries, np.float32) * ((head + 1) ** 0.25 - 1)) ** 4 - 1
    values = np.minimum(ranks.astype(np.int32), head - 1) * topics + topic

    present = min(tracks, entries)
    values[rng.choice(entries, present, replace=False)] = np.arange(present)
    return Ragged.from_lengths(values, lengths)


def write_mp3(path: Path, samples: np.ndarray, rate: int) -> None:
    """Encodes float32 [2, samples] quickly at 128 kbit/s."""
    import av

    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
    frame.rate, frame.pts = rate, 0
    # The LAME in PyAV 19.2 holds 51 frames back and flushes them at once into FFmpeg's buffer of
    # 21,584 bytes. At 128 kbit/s they fit only if no bit reservoir delays further bytes.
    options = {"b": "128k", "compression_level": "9", "reservoir": "0"}
    with path.open("wb") as file, av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("mp3", rate, options)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def write_store(folder: Path, ids: Sequence[str], clips: Iterable[np.ndarray]) -> None:
    """Stores ready-made uint8 codes, one [frames, BANDS] array for each id."""
    store.check_writable(folder)
    state = uuid.uuid4().hex  # tells these entries from earlier ones
    store.write_shards(folder, ((one, state, clip) for one, clip in zip(ids, clips, strict=True)))
    entries = {one.track_id: one for one in store.stored_entries(folder) if one.state == state}
    store.publish(folder, [entries[track_id] for track_id in ids])

"""A small generated corpus in which a track's sound predicts where it is played.

A track's style is a genre and a place on that genre's circle. The style sets the sound, and a
playlist drifts round the circle, so both the audio and the order of a playlist carry signal.
"""

import csv
import wave
from pathlib import Path

import numpy as np

_RATE = 22_050
_ARTISTS_PER_GENRE = 10
_UNPLAYED_SHARE = 0.05
_DRIFT = 0.02  # Turns of the circle from one track to the next.
_SPREAD = 0.025  # How far from a playlist's place its next track tends to lie, in turns.
_GENRE_CHANGES = 0.02  # Per track played.

# A genre's harmonic amplitudes, and how fast each note dies away.
_GENRES: dict[str, tuple[list[float], float]] = {
    "Sine": ([1, 0, 0, 0, 0, 0], 1.0),
    "Square": ([1, 0, 0.33, 0, 0.2, 0], 2.0),
    "Sawtooth": ([1, 0.5, 0.33, 0.25, 0.2, 0.17], 3.0),
    "Organ": ([1, 1, 0, 0.8, 0, 0], 0.3),
    "Bell": ([1, 0, 0, 0.6, 0, 0.9], 6.0),
    "Reed": ([0.3, 0.6, 1, 0, 0.5, 0], 1.5),
}


def write_demo_corpus(
    folder: Path, seed: int = 0, tracks: int = 600, playlists: int = 3000, seconds: float = 4.0
) -> None:
    """Writes playlists.txt, tracks.csv and audio/<track_id>.wav; a seed fixes every byte."""
    rng = np.random.default_rng(seed)
    genres, places = rng.permutation(tracks) % len(_GENRES), rng.random(tracks)
    ids = [f"track{number:04d}" for number in range(tracks)]
    (folder / "audio").mkdir(parents=True, exist_ok=True)

    lines = (" ".join(ids[t] for t in row) for row in _playlists(rng, genres, places, playlists))
    (folder / "playlists.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")

    names = list(_GENRES)
    with (folder / "tracks.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["track_id", "title", "artist", "album"])
        for number, track_id in enumerate(ids):
            genre, place = names[genres[number]], float(places[number])
            artist, album = divmod(int(place * _ARTISTS_PER_GENRE * 2), 2)
            synth = f"{genre} Synth {artist + 1}"
            table.writerow([track_id, f"{genre} Study {number}", synth, f"{synth} Vol {album + 1}"])
            _write_wav(folder / "audio" / f"{track_id}.wav", _sound(rng, genre, place, seconds))


def _playlists(
    rng: np.random.Generator, genres: np.ndarray, places: np.ndarray, count: int
) -> list[np.ndarray]:
    """Walks all playlists forward together, a track at a time."""
    played = rng.permutation(len(genres))[round(_UNPLAYED_SHARE * len(genres)) :]
    genres, places = genres[played], places[played]
    log_popularity = rng.normal(0, 1, len(played))
    lengths = np.minimum(rng.integers(8, 25, count), len(played))

    # Most playlists start in a few fashionable styles, which gives popularity its long tail.
    genre, place = (rng.geometric(0.35, count) - 1) % len(_GENRES), rng.laplace(0, 0.2, count)
    chosen = np.empty((count, lengths.max(initial=0)), np.int64)
    for step in range(chosen.shape[1]):
        distance = (places - place[:, None] + 0.5) % 1 - 0.5  # [playlists, tracks]
        scores = log_popularity - 0.5 * (distance / _SPREAD) ** 2 - 50 * (genres != genre[:, None])
        np.put_along_axis(scores, chosen[:, :step], -np.inf, axis=1)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
        chosen[:, step] = (weights > rng.random((count, 1)) * weights[:, -1:]).argmax(axis=1)
        place = (places[chosen[:, step]] + _DRIFT) % 1
        genre = (genre + (rng.random(count) < _GENRE_CHANGES)) % len(_GENRES)
    return [played[row[:length]] for row, length in zip(chosen, lengths, strict=True)]


def _sound(rng: np.random.Generator, genre: str, place: float, seconds: float) -> np.ndarray:
    """An arpeggio. One axis of the circle sets its pitch, the other its tempo and hiss."""
    harmonics, decay = _GENRES[genre]
    height, energy = np.cos(2 * np.pi * place), np.sin(2 * np.pi * place)
    pitch = 400 * 2 ** (1.2 * height + rng.normal(0, 0.02))
    samples = round(seconds * _RATE)
    note_samples = round(_RATE / (4 * 2**energy))

    time = np.arange(note_samples, dtype=np.float32) / _RATE
    partials = np.outer([1, 1.25, 1.5], np.arange(1, len(harmonics) + 1)) * pitch
    waves = np.sin((2 * np.pi * partials[..., None] * time).astype(np.float32))
    envelope = np.minimum(time / 0.005, 1) * np.exp(-decay * time / time[-1])
    envelope *= np.minimum(time[::-1] / 0.005, 1)  # Notes that end abruptly would click.
    notes = (np.array(harmonics) / sum(harmonics)) @ waves * envelope  # [3, note_samples]
    melody = notes[rng.integers(len(notes), size=samples // note_samples + 1)].ravel()[:samples]
    hiss = 0.01 * 10**energy * rng.uniform(-1, 1, samples)
    return rng.uniform(0.6, 0.8) * melody + hiss


def _write_wav(path: Path, sound: np.ndarray) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, _RATE, len(sound), "NONE", ""))
        file.writeframes((sound * 32767).astype(np.int16).tobytes())

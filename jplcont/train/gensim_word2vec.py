"""Skip-gram by gensim."""

import math
import time
from collections.abc import Iterator

import numpy as np
from joblib import cpu_count
from tqdm import tqdm

from jplcont.config.settings import Config
from jplcont.data.ragged import Ragged
from jplcont.models.table import row_blocks

_LONGEST_SENTENCE = 10_000  # gensim silently drops what follows


class _Sentences:
    """Playlists as gensim reads them, once an epoch, until the time is up."""

    def __init__(self, playlists: Ragged, deadline: float, bar: tqdm) -> None:
        self._playlists, self._deadline, self._bar = playlists, deadline, bar
        self.tokens = 0

    def __iter__(self) -> Iterator[list[int]]:
        for index in range(len(self._playlists)):
            if self.tokens and time.perf_counter() > self._deadline:
                return
            tracks = self._playlists[index].tolist()
            self.tokens += len(tracks)
            self._bar.update(len(tracks))
            for start in range(0, len(tracks), _LONGEST_SENTENCE):
                yield tracks[start : start + _LONGEST_SENTENCE]


def fit_gensim(
    config: Config, playlists: Ragged, out: np.ndarray, seconds: float | None = None
) -> bool:
    """Write the vector of each row of `out` that occurs. False if the time ran out first."""
    from gensim.models import Word2Vec

    deadline = time.perf_counter() + (seconds or math.inf)
    settings = config.word2vec
    model = Word2Vec(
        vector_size=config.model.width,
        sg=1,
        min_count=1,
        window=settings.window,
        negative=settings.negatives,
        ns_exponent=settings.ns_exponent,
        alpha=settings.learning_rate,
        seed=config.seed,
        workers=cpu_count(),
    )
    counts = np.bincount(playlists.values)
    played = np.flatnonzero(counts)
    model.build_vocab_from_freq(dict(zip(played.tolist(), counts[played].tolist(), strict=True)))

    entries = len(playlists.values)
    total = entries * settings.epochs
    with tqdm(desc="word2vec", total=total, unit=" tokens", unit_scale=True, mininterval=5) as bar:
        sentences = _Sentences(playlists, deadline, bar)
        model.train(sentences, total_words=entries, epochs=settings.epochs)
    rows = np.array(model.wv.index_to_key)
    for block in row_blocks(len(rows)):
        wanted = rows[block] < len(out)
        out[rows[block][wanted]] = model.wv.vectors[block][wanted]
    return sentences.tokens == total

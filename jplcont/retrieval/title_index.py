"""Finds the playlists whose titles are like a given one."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from jplcont.data.groups import members
from jplcont.data.ragged import Ragged
from jplcont.retrieval.lists import ordered
from jplcont.retrieval.title_words import one_slip_from, words_of

_LONGEST = 100  # characters of a title that count
_ALIKE = 0.5
_SAME_WORDS, _MISSPELT = 0.95, 0.85  # Only the same title scores 1.
_COMMONER = 10  # A word in use is a misspelling only of one that is this many times as common.


class TitleIndex:
    """Titles that differ only in case, accents, punctuation or spacing are the same title.

    Others are compared by the cosine of their words, in which rare words weigh more.

    >>> index = TitleIndex(["Workout", None, "sleep", "work out!", "workout mix"])
    >>> index.similar("w o r k o u t", 5)[0].tolist(), index.similar("jazz", 5)[0].tolist()
    ([0, 3, 4], [])
    """

    def __init__(self, names: Sequence[str | None]) -> None:
        self._numbers: dict[str, int] = {}  # of each distinct title, written without spaces
        number_of: dict[str | None, int] = {}
        spellings: list[tuple[str, ...]] = []  # the commonest of each distinct title
        for name, _ in Counter(filter(None, names)).most_common():
            if words := words_of(name[:_LONGEST]):
                number_of[name] = self._numbers.setdefault("".join(words), len(spellings))
                if number_of[name] == len(spellings):
                    spellings.append(words)

        numbers = np.fromiter((number_of.get(name, -1) for name in names), np.int32, len(names))
        self._playlists = members(numbers[:, None], len(spellings))
        sizes = self._playlists.lengths
        self._title_uses = dict(zip(self._numbers, sizes.tolist(), strict=True))

        self._single_words = {word for words in spellings for word in words}
        holders = defaultdict(list)
        for number, words in enumerate(spellings):
            for word in self._compounded(words):
                holders[word].append(number)
        self._word_numbers = {word: number for number, word in enumerate(holders)}
        self._holders = Ragged.from_lists(list(holders.values()))
        words_at, titles_at = self._holders.owners(), self._holders.values
        uses = np.bincount(words_at, sizes[titles_at], len(holders))
        self._word_uses = dict(zip(holders, uses.astype(int).tolist(), strict=True))
        squares = np.array([self._weight(word) ** 2 for word in holders])
        self._lengths = np.sqrt(np.bincount(titles_at, squares[words_at], len(spellings)))

    def similar(self, title: str, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `limit` playlist numbers, the most alike first, and similarities in (0, 1]."""
        words = words_of(title[:_LONGEST])
        scores = _SAME_WORDS * self._cosines(self._compounded(words))
        for key, likeness in _readings("".join(words), self._title_uses).items():
            scores[self._numbers[key]] = max(scores[self._numbers[key]], likeness)

        best = ordered(np.where(scores >= _ALIKE, scores, 0), limit)
        starts, sizes = self._playlists.offsets[best], self._playlists.offsets[best + 1]
        sizes = np.diff(np.minimum(np.cumsum(sizes - starts), limit), prepend=0)
        playlists = self._playlists.spans(starts, sizes).values
        return playlists, np.repeat(scores[best], sizes).astype(np.float32)

    def _compounded(self, words: Sequence[str]) -> list[str]:
        """Joins neighbours that some title writes as one word, as in "road trip"."""
        joined: list[str] = []
        for word in words:
            if joined and joined[-1] + word in self._single_words:
                joined[-1] += word
            else:
                joined.append(word)
        return list(dict.fromkeys(joined))

    def _weight(self, word: str) -> float:
        return math.log(2 + len(self._playlists.values) / self._word_uses.get(word, 1))

    def _cosines(self, words: Sequence[str]) -> np.ndarray:
        products, squared_length = np.zeros(len(self._lengths)), 0.0
        for word in words:
            readings = _readings(word, self._word_uses)
            # A misspelt word is rare, but must weigh only as much as the word that was meant.
            weight = min(map(self._weight, readings or [word]))
            squared_length += weight**2
            best = np.zeros_like(products)
            for reading, likeness in readings.items():
                titles = self._holders[self._word_numbers[reading]]
                best[titles] = np.maximum(best[titles], likeness * weight * self._weight(reading))
            products += best
        return np.minimum(products / (self._lengths * math.sqrt(squared_length or 1)), 1)


def _readings(word: str, uses: Mapping[str, int]) -> dict[str, float]:
    """The known words that `word` may stand for, and how surely."""
    least = _COMMONER * uses.get(word, 0)
    meant = {slip: _MISSPELT for slip in one_slip_from(word) if uses.get(slip, 0) > least}
    return meant | ({word: 1.0} if word in uses else {})

"""How `--train.max_minutes` is shared among the fits of one command."""

_WEIGHTS = {"word2vec": 15.0, "cnn": 35.0, "train": 50.0, "served": 2.5}
_LEAST_SECONDS = 1e-3  # one step


class Budget:
    """Each kind of fit has a weight, shared among its fits. What one leaves goes to the rest.

    >>> budget = Budget(1, word2vec=1, cnn=1, train=2)
    >>> budget.allowance("word2vec")
    9.0
    >>> budget.spend("word2vec", 5)
    >>> budget.spend("cnn", 15)
    >>> budget.allowance("train")
    20.0
    """

    def __init__(self, minutes: float | None, **fits: int) -> None:
        self._seconds = minutes and 60 * minutes
        self._each = {kind: _WEIGHTS[kind] / count for kind, count in fits.items() if count}
        self._weight_left = sum(_WEIGHTS[kind] for kind in self._each)

    def allowance(self, kind: str) -> float | None:
        if self._seconds is None:
            return None
        return max(self._seconds * self._each[kind] / self._weight_left, _LEAST_SECONDS)

    def spend(self, kind: str, seconds: float) -> None:
        if self._seconds is not None:
            self._seconds -= seconds
        self._weight_left -= self._each[kind]

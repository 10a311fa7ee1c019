"""The size of a transformer, in terms that our side and the peers share."""

from typing import Any, NamedTuple, Self


class ModelSize(NamedTuple):
    """The fields are named as our `--model.*` settings are."""

    blocks: int
    width: int
    heads: int
    hidden: int
    length: int

    @classmethod
    def of(cls, settings: Any) -> Self:
        return cls(*(getattr(settings, name) for name in cls._fields))

    def __str__(self) -> str:
        return (
            f"blocks {self.blocks}, width {self.width}, heads {self.heads}, "
            f"feed-forward {self.hidden}, window {self.length}"
        )

"""How far a fit has come. Reading that needs no JAX."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CHECKPOINTS = "checkpoints"  # in a fit's folder
PROGRESS = "progress/metadata"  # in a checkpoint


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0  # all of it: compilation, validation and checkpoints too
    seconds_per_step: float = 0.0  # without those
    best_step: int = 0
    best_score: float | None = None
    stale_validations: int = 0
    cooling: tuple[int, int] = (0, 0)  # its first and last step, should patience be at its end


def saved_steps(checkpoints: Path) -> list[int]:
    return sorted(int(path.name) for path in checkpoints.glob("*") if path.name.isdecimal())


def read_progress(checkpoints: Path, step: int) -> Progress:
    return Progress(**json.loads((checkpoints / str(step) / PROGRESS).read_bytes()))


def newest_progress(fit: Path) -> Progress:
    """That of the newest checkpoint in a fit's folder, which may yet turn out to be damaged."""
    step = max(saved_steps(fit / CHECKPOINTS), default=0)
    with suppress(OSError, ValueError, TypeError):
        return read_progress(fit / CHECKPOINTS, step)
    return Progress(step)

"""Orbax checkpoints of a state and of how far its training has come."""

from dataclasses import asdict, dataclass
from pathlib import Path

import orbax.checkpoint as ocp

from jplcont.train.task import State


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0  # all of it: compilation, validation and checkpoints too
    seconds_per_step: float = 0.0  # without those
    best_step: int = 0
    best_score: float | None = None
    stale_validations: int = 0


class Checkpoints:
    """Keeps the newest two and the best. The best weights wait on disk, not in device memory."""

    def __init__(self, folder: Path, abstract_state: State) -> None:
        self._abstract_state = abstract_state
        # A save in the background would need a second copy of the table, and floats do not shrink.
        options = ocp.CheckpointManagerOptions(
            enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        handlers = {
            "state": ocp.PyTreeCheckpointHandler(use_compression=False),
            "progress": ocp.JsonCheckpointHandler(),
        }
        self._manager = ocp.CheckpointManager(
            folder.resolve(), options=options, item_handlers=handlers
        )

    def save(self, state: State, progress: Progress) -> None:
        items = ocp.args.Composite(
            state=ocp.args.PyTreeSave(state), progress=ocp.args.JsonSave(asdict(progress))
        )
        self._manager.save(progress.step, args=items, force=True)
        for step in sorted(self._manager.all_steps())[:-2]:
            if step != progress.best_step:
                self._manager.delete(step)

    def newest(self, last_step: int) -> Progress | None:
        """The progress to resume from. If it is past `last_step`, training starts again."""
        steps = sorted(self._manager.all_steps())
        if steps and steps[-1] <= last_step:
            items = ocp.args.Composite(progress=ocp.args.JsonRestore())
            return Progress(**self._manager.restore(steps[-1], args=items)["progress"])
        for step in steps:
            self._manager.delete(step)
        return None

    def restore(self, step: int) -> State:
        # Not strict, because the table's padding follows the number of devices.
        arguments = ocp.checkpoint_utils.construct_restore_args(self._abstract_state, strict=False)
        state = ocp.args.PyTreeRestore(self._abstract_state, restore_args=arguments)
        return self._manager.restore(step, args=ocp.args.Composite(state=state))["state"]

    def close(self) -> None:
        self._manager.close()

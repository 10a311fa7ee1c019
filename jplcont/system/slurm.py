"""Which of a node's GPUs a Slurm task uses."""

import logging
from collections.abc import Mapping

from jplcont.errors import InputError

_log = logging.getLogger(__name__)


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Their places among the visible GPUs, or None to leave the choice to JAX.

    JAX itself takes only the GPU numbered SLURM_LOCALID, however many the task has or sees.
    """
    listed = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    on_node = int(environment.get("SLURM_GPUS_ON_NODE", 0))
    visible = len(listed.split(",")) if listed else on_node
    if not (visible and "SLURM_GTIDS" in environment) or environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    kinds = environment.get("SLURM_GPUS_PER_TASK", "0").split(",")  # as in volta:3,kepler:1
    per_task = sum(int(kind.rpartition(":")[2]) for kind in kinds)
    if visible < on_node or visible == per_task:  # Slurm shows the task only its own
        return list(range(visible))

    tasks, task = len(environment["SLURM_GTIDS"].split(",")), int(environment["SLURM_LOCALID"])
    each, idle = divmod(visible, tasks)
    advice = "give an --ntasks-per-node that divides the number of GPUs"
    if not each:
        raise InputError(f"this node has {tasks} tasks and only {visible} GPUs; {advice}")
    if idle and task == 0:
        _log.warning("This node's %d tasks leave %d of its GPUs idle; %s.", tasks, idle, advice)
    return list(range(task * each, (task + 1) * each))

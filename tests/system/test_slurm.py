"""Slurm's variables are made up here, and JAX is never asked to detect a cluster."""

import logging
import os
from unittest.mock import Mock

import pytest

from jplcont import InputError
from jplcont.config.settings import ClusterConfig
from jplcont.system import job, slurm


def task(number, tasks, gpus, visible=None, **more):
    """The variables of one of the tasks on a job's second node."""
    return more | {
        "SLURM_LOCALID": str(number),
        "SLURM_GTIDS": ",".join(map(str, range(tasks, 2 * tasks))),
        "SLURM_GPUS_ON_NODE": str(gpus),
        "CUDA_VISIBLE_DEVICES": visible or ",".join(map(str, range(gpus))),
    }


CASES = {
    "a task for each node": (task(0, 1, 4), [0, 1, 2, 3]),
    "a task for each GPU": (task(2, 4, 4), [2]),
    "two GPUs each": (task(1, 2, 4, "4,5,6,7"), [2, 3]),
    "bound": (task(3, 4, 4, "3"), [0]),
    "bound by --gpus-per-task": (task(1, 2, 2, SLURM_GPUS_PER_TASK="h100:2"), [0, 1]),
    "--gpus-per-task, unbound": (task(1, 2, 4, SLURM_GPUS_PER_TASK="2"), [2, 3]),
    "the user's choice": (task(0, 1, 4, JAX_LOCAL_DEVICE_IDS="1"), None),
    "no GPUs": (task(1, 2, 0), None),
    "no Slurm": ({"CUDA_VISIBLE_DEVICES": "0,1"}, None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_tasks_of_a_node_share_its_gpus_out(monkeypatch, case):
    environment, gpus = CASES[case]
    initialize = Mock()
    with monkeypatch.context() as patch:
        patch.setattr("jax.distributed.initialize", initialize)
        patch.setattr(os, "environ", environment)
        job._connect(ClusterConfig(join=True))
    initialize.assert_called_once_with(local_device_ids=gpus)


def test_tasks_that_do_not_divide_the_gpus_are_reported(monkeypatch, caplog):
    monkeypatch.setattr(slurm, "_log", logging.getLogger("test"))
    assert slurm.own_gpus(task(0, 3, 8)) == [0, 1]
    assert "3 tasks leave 2 of its GPUs idle" in caplog.text
    with pytest.raises(InputError, match="4 tasks and only 2 GPUs"):
        slurm.own_gpus(task(0, 4, 2))


def test_processes_need_the_same_number_of_devices(monkeypatch):
    monkeypatch.setattr("jax.devices", lambda: [Mock(process_index=n) for n in (0, 0, 1)])
    with pytest.raises(InputError, match="from 1 to 2 devices"):
        job._check_devices()

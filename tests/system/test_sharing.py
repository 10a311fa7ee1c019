"""Two real processes, joined on loopback, share the counting and get the results of one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import portpicker

from jplcont.cli.failures import outcome_of
from jplcont.config.settings import ClusterConfig
from jplcont.data.ragged import Ragged
from jplcont.pipeline.ranker_lists import drawn_positions, position_hits
from jplcont.retrieval.baselines import counting_scorers
from jplcont.retrieval.candidates import Retriever
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.queries import BATCH
from jplcont.system import job, sharing


def outcomes():
    rng, counted = np.random.default_rng(0), []
    lists = Ragged.from_lists([rng.integers(0, 300, 12) for _ in range(4 * BATCH + 5)])
    index = InvertedIndex(lists, 300)
    rules = counting_scorers(index)["sequential rules"]

    def tally(queries):
        counted.append(len(queries))
        return rules.tally(queries)

    rows, scores = replace(rules, tally=tally, spread=sharing.in_processes).top(lists, 50)
    assert sharing.in_processes(tuple, []) == []
    [(alone,)] = sharing.in_processes(tuple, [[np.array([2**40])]])  # one process has no share
    retriever = Retriever(index, rng.integers(0, 30, (300, 2)))
    hits = position_hits(retriever, lists, drawn_positions(lists, 3 * BATCH, rng), rng)
    found = {"rows": rows, "scores": scores, "alone": alone, "counted": sum(counted)}
    return found | {"features": np.concatenate([one.features for one in hits])}


def test_each_process_does_a_share_and_gets_every_result(tmp_path):
    address = f"127.0.0.1:{portpicker.pick_unused_port()}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    expected, files = outcomes(), [tmp_path / f"{n}.npz" for n in range(2)]
    processes = [
        subprocess.Popen([sys.executable, __file__, address, str(n), file], env=environment)
        for n, file in enumerate(files)
    ]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for file, share in zip(files, (2 * BATCH + 5, 2 * BATCH), strict=True):
        np.testing.assert_equal(dict(np.load(file)), expected | {"counted": share})


if __name__ == "__main__":
    sharing._PIECE = 10_000  # so that a message takes several
    place = ClusterConfig(coordinator=sys.argv[1], processes=2, process=int(sys.argv[2]))
    with job.joining(place, outcome_of):
        np.savez(sys.argv[3], **outcomes())

"""Compiles every training step and the ranking for H100s, on a machine that need not have one.

`make h100` installs JAX's CUDA compiler and runs this. The sizes are MPD's. It shows memory,
collectives and sorts, but no times, and a real device's autotuning may choose other kernels.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.audio.store import SpectrogramStore
from jplcont.data.batches import Batch
from jplcont.data.content import FeatureStore
from jplcont.data.packing import last_windows
from jplcont.data.splits import Split
from jplcont.errors import first_line
from jplcont.models.sequence import BUILT_IN, sequence_model
from jplcont.models.table import padded_rows
from jplcont.retrieval.scorers import ACCELERATOR_BLOCK, encoded
from jplcont.retrieval.top_k import top_rows
from jplcont.system.hardware import Hardware
from jplcont.system.mesh import device_mesh, split_over, whole_on
from jplcont.train.ranker_task import Lists, ranker_task
from jplcont.train.skip_gram_task import skip_gram_task
from jplcont.train.task import Task
from launch.benchmarks.bench import Bench
from launch.benchmarks.programs import Program
from launch.benchmarks.synthetic import MPD_TRACKS
from launch.benchmarks.tasks import encoder_task, recommender_task, sized_config

_DEVICE_BYTES = 80e9
_HEADER = (
    "Preset",
    "GPUs",
    "Program",
    "GB",
    "Collectives, MB",
    "Bytes a target",
    "Longest sort",
    "Fault",
)
Lowered = tuple[Any, int]  # a program, and the targets, tokens, clips or queries that it handles


def _h100s(count: int) -> Mesh:
    jax.devices()  # loads the plugin
    device = Path(__file__).with_name("h100.txtpb").read_text()
    found = topologies.get_topology_desc(
        "h100", "cuda", target_config=device, topology=f"1x1x{count}"
    )
    return device_mesh(found.devices)


def _described(arrays: Any, sharding: Any) -> Any:
    def one(array: Any) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        return jax.ShapeDtypeStruct(array.shape, dtype, sharding=sharding)

    return jax.tree.map(one, arrays)


def lowered_step(task: Task) -> Lowered:
    (rows, shared), mesh = task.batches(0), task.mesh
    shared = _described(shared, whole_on(mesh)) | task.resident.abstract(mesh)
    batch = Batch(_described(rows, split_over(mesh)), shared)
    return task.compiled_step.lower(task.abstract_state, batch), task.batches.targets_per_step


def _ranking(config: Config, split: Split, mesh: Mesh) -> Lowered:
    shape = padded_rows(MPD_TRACKS, mesh), config.model.width
    table = jax.ShapeDtypeStruct(shape, np.float32, sharding=split_over(mesh))
    params = recommender_task(config, split, mesh).abstract_state["params"]
    windows = last_windows(split.test(ACCELERATOR_BLOCK, 0).histories, config.model.length, 0)
    seen = (np.zeros(256 * ACCELERATOR_BLOCK, np.int32),) * 2

    def ranked(params: Any, table: Any, windows: Any, seen: Any) -> Any:
        queries = encoded(params, [table], windows, sequence_model(config.model), mesh)
        return top_rows(queries, table, seen, 512, MPD_TRACKS, mesh)

    arguments = _described((windows, seen), whole_on(mesh))
    return jax.jit(ranked).lower(params, table, *arguments), ACCELERATOR_BLOCK


def _programs(
    preset: str, mesh: Mesh, split: Split, store: SpectrogramStore, features: FeatureStore
) -> Iterator[tuple[str, Callable[[], Lowered]]]:
    sized = partial(sized_config, machine=Hardware(True, mesh.size, False), preset=preset)

    def step_of(make: Callable[..., Task], *arguments: Any) -> Callable[[], Lowered]:
        return lambda: lowered_step(make(*arguments))

    for kind in sorted(BUILT_IN):
        yield kind, step_of(recommender_task, sized({"model.kind": kind}), split, mesh, True)
    config, with_features = sized({}), sized({"features": "given"})
    if config.word2vec.trainer == "jax":
        yield "skip_gram", step_of(skip_gram_task, config, split.train, MPD_TRACKS, mesh)
    for front_end in "cnn", "dilated_cnn":
        yield front_end, step_of(encoder_task, config, store, split, mesh, front_end)
    yield "features", step_of(encoder_task, with_features, features, split, mesh, "features")
    if config.rerank.enabled:
        lists = Lists(np.zeros((64 * 256, 35), np.float32), np.full(64, 256), np.asarray)
        yield "ranker", step_of(ranker_task, lists, 0, mesh)
    yield "top_500", partial(_ranking, config, split, mesh)


def _checked(lower: Callable[[], Lowered]) -> tuple[list[str], str]:
    """A row's figures, and what is wrong with the program."""
    try:
        lowered, work = lower()
        program = Program.of(lowered.compile())
    except Exception as error:  # one program's failure should not hide the others
        return [""] * 4, f"does not compile: {first_line(error)}"
    moved = f"{program.collectives / 1e6:,.0f}", f"{program.collectives / work:,.0f}"
    figures = [f"{program.memory / 1e9:.1f}", *moved, f"{program.longest_sort:,}"]
    if program.memory > _DEVICE_BYTES:
        return figures, "needs more memory than a device has"
    return figures, "gathers a whole table" if program.gathers_table else ""


def main() -> int:
    parser = argparse.ArgumentParser("python -m launch.benchmarks.compiling", description=__doc__)
    parser.add_argument("names", nargs="*", help="programs, such as sasrec or cnn; by default all")
    wanted = parser.parse_args().names
    problems: dict[str, str] = {}
    print("|", " | ".join(_HEADER), "|\n" + "|---" * len(_HEADER) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), 0, None, None, None)
        split = Split.load(Path(bench.generated(MPD_TRACKS).folder))
        store = SpectrogramStore(Path(bench.spectrograms(64)[0]))
        FeatureStore.write(bench.scratch, list("ab"), np.eye(2, 250, dtype=np.float32), [])
        content = store, FeatureStore(bench.scratch)
        for preset, devices in product(("default", "paper"), (1, 8)):
            for name, lower in _programs(preset, _h100s(devices), split, *content):
                if name in wanted or not wanted:
                    figures, problem = _checked(lower)
                    row = preset, str(devices), name, *figures, problem
                    print("|", " | ".join(row), "|", flush=True)
                    problems[name] = problems.get(name) or problem
    if unknown := set(wanted) - problems.keys():
        parser.error(f"there is no program named {min(unknown)}")
    return any(problems.values())


if __name__ == "__main__":
    sys.exit(main())

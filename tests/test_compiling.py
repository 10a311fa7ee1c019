"""What the command that compiles for H100s reads from a program, tried on the CPU's devices."""

import jax
import numpy as np

from jplcont.models.products import matmul
from jplcont.system.mesh import split_over, whole_on
from jplcont.train.sequence_task import sequence_task
from launch.benchmarks.compiling import lowered_step
from launch.benchmarks.programs import Program, operations
from tests.support import mesh_of, random_split, small_config

TABLE = jax.ShapeDtypeStruct((1 << 17, 8), np.float32, sharding=split_over(mesh_of(4)))


def program_of(function, sharding):
    return Program.of(jax.jit(function, out_shardings=sharding).lower(TABLE).compile())


def test_a_product_is_counted_once_for_all_platforms():
    square = np.ones((10, 10), "f4")
    assert operations(jax.make_jaxpr(lambda x: matmul(x, x, "bfloat16"))(square).jaxpr) == 2000


def test_a_gathered_table_and_a_long_sort_are_noticed():
    whole = TABLE.size * 4
    kept = program_of(lambda table: table + 1, split_over(mesh_of(4)))
    assert kept == (2 * whole / 4, 0, 0, False)
    gathered = program_of(lambda table: table.sort(0), whole_on(mesh_of(4)))
    assert gathered.gathers_table and gathered.collectives >= whole
    assert gathered.longest_sort == len(TABLE)


def test_a_device_receives_the_vectors_of_its_own_rows_alone():
    config = small_config(train__batch_size=512, model__width=64)
    lowered, targets = lowered_step(sequence_task(config, random_split(), mesh_of(4)))
    # The inputs' vectors, the targets', and the gradients of both.
    everything = 4 * targets * 64 * 4
    assert everything / 4 <= Program.of(lowered.compile()).collectives < everything / 2

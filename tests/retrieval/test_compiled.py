"""When kernels are compiled, and their cache."""

import subprocess
import sys

import numpy as np
import pytest

from jplcont.retrieval import compiled
from jplcont.retrieval.compiled import Kernel


def first(values):
    return values[0]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def loaded_from_the_cache():
    kernel = Kernel(first)
    assert kernel(np.array([7])) == 7
    return bool(kernel._entry.stats.cache_hits)


def test_a_kernel_is_compiled_once_for_each_state_of_the_sources(tmp_path, monkeypatch):
    assert [loaded_from_the_cache(), loaded_from_the_cache()] == [False, True]
    assert any(tmp_path.rglob("*.nbc"))  # and so not in the package, which may be read-only
    monkeypatch.setattr(compiled, "_SOURCES_DIGEST", "changed")
    assert not loaded_from_the_cache()


def test_a_kernel_needs_no_cache_that_can_be_written(tmp_path):
    (tmp_path / "cache").touch()  # Unlike permissions, this stops root too.
    assert [loaded_from_the_cache(), loaded_from_the_cache()] == [False, False]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_made_again(tmp_path, suffix):
    loaded_from_the_cache()
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [loaded_from_the_cache() for _ in range(3)] == [False, False, True]


def test_a_kernel_needs_no_source_file():
    assert Kernel(eval("lambda values: values[0]"))(np.array([7])) == 7


def test_the_fits_and_the_index_need_no_numba():
    script = (
        "import sys; sys.modules['numba'] = None\n"
        "from jplcont.pipeline import content_vectors, model_training, track_vectors\n"
        "from jplcont.retrieval.inverted_index import InvertedIndex, Ragged\n"
        "print(InvertedIndex(Ragged.from_lists([[0, 1, 0]]), 2).counts)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2 1]\n"

"""The benchmarks' own logic. Nothing here depends on how fast anything is."""

import json
import subprocess
import sys

import pytest

from jplcont.config.presets import PRESETS
from jplcont.data.splits import Split
from launch.benchmarks import comparisons
from launch.benchmarks.__main__ import table_rows
from launch.benchmarks.bench import Bench, Comparison


def test_the_accelerator_suite_needs_only_the_jax_stack_and_grain():
    absent = [
        "av",
        "charset_normalizer",
        "gensim",
        "joblib",
        "librosa",
        "msgspec",
        "numba",
        "polars",
        "soxr",
    ]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "import launch.benchmarks.ours, launch.benchmarks.__main__; print(*sys.modules)"
    )
    assert "flax" in subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_generated_data_trains_every_row(tmp_path):
    data = Bench(tmp_path, 1, None, None, None).generated(50_000)
    assert data.tracks == Split.load(tmp_path / data.folder).counts().astype(bool).sum() == 50_000


def test_a_ratio_above_one_means_that_the_first_is_faster():
    systems = {"ours": {"rate": 30, "ms": 2}, "peer": {"rate": 10, "ms": 8}, "absent": {}}
    for measure, ratio in ("rate", "3.00x"), ("ms", "4.00x"):
        rows = table_rows(Comparison("work", "unit", systems, measure))
        assert [row[3] for row in rows] == ["", ratio, ""]


@pytest.mark.parametrize(
    ("defaults", "expected"),
    [
        ({}, {"blocks": 1, "width": 128, "heads": 1, "hidden": 128, "length": 50}),
        (
            {"model.blocks": 3, "model.width": 32, "model.heads": 4, "model.length": 20},
            {"blocks": 3, "width": 32, "heads": 4, "hidden": 32, "length": 20},
        ),
    ],
)
def test_every_system_recommends_at_our_default_size(tmp_path, monkeypatch, defaults, expected):
    monkeypatch.setitem(PRESETS, "default", defaults)
    monkeypatch.setattr(comparisons, "side_by_side", lambda commands: commands)
    commands = next(comparisons.recommend(Bench(tmp_path, 1, "python", None, None))).systems
    given = [json.loads(command[-1]) for command in commands.values()]
    sizes = [one.get("size") or {name: one[name] for name in expected} for one in given]
    assert sizes == [expected] * 4

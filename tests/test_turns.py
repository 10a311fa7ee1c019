"""How benchmarks take turns."""

import sys

from launch.benchmarks.bench import side_by_side
from launch.benchmarks.stopwatch import TURNS


def test_a_system_that_fails_or_hangs_costs_only_its_own_result():
    scripts = {
        "dies while it waits": f"print('{TURNS}'); raise SystemExit(3)",
        "hangs": "import time; time.sleep(600)",
        "works": f"print('{TURNS}', flush=True); input(); print('{{\"rate\": 5}}')",
    }
    commands = {name: [sys.executable, "-S", "-c", script] for name, script in scripts.items()}
    died, hung, worked = side_by_side(commands, patience=3).values()
    assert died["note"] == "failed with status 3" and hung["failed"] and worked == {"rate": 5}

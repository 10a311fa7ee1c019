import multiprocessing
import subprocess
import sys

import pytest

from jplcont.system.threads import in_threads


def test_results_keep_their_order_and_an_error_reaches_the_caller():
    assert in_threads(str, range(200)) == list(map(str, range(200)))
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda job: 1 / job, range(-100, 100))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_gets_threads_of_its_own():
    script = (
        "import os, signal; from jplcont.system.threads import in_threads\n"
        "in_threads(abs, range(-99, 0))\n"
        "if os.fork(): os.wait()\n"
        "else: signal.alarm(30); print(in_threads(abs, [-1, -2]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 2]\n"

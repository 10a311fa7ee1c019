import signal
import time

import pytest

from jplcont.cli.failures import explained
from jplcont.system.interrupts import sigterm_as_ctrl_c


def test_a_second_sigterm_does_not_cut_the_cleaning_up_short():
    cleaned = False
    with pytest.raises(KeyboardInterrupt), sigterm_as_ctrl_c():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned = True
    assert cleaned


def test_a_sigterm_during_a_finalizer_is_not_lost():
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt), sigterm_as_ctrl_c():
        Garbage()
        time.sleep(60)


def test_an_interrupt_that_a_library_has_wrapped_is_still_one():
    error = ImportError("initialization failed")
    assert explained(error) is None
    error.__context__ = KeyboardInterrupt()
    assert explained(error)[0] == 130

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont.config.presets import configured
from jplcont.data.copies import copies_summary, copies_under, older_copies
from jplcont.data.ragged import Ragged


# 256 and 1 differ in the order of their bytes.
@given(st.lists(st.lists(st.sampled_from([0, 1, 256]), max_size=4), max_size=30))
def test_copies_are_those_that_comparing_every_pair_finds(lists):
    begins = [
        bool(one) and any(len(other) > len(one) and other[: len(one)] == one for other in lists)
        for one in lists
    ]
    again = [begins[n] or (bool(one) and one in lists[:n]) for n, one in enumerate(lists)]
    assert older_copies(Ragged.from_lists(lists)).tolist() == begins
    assert older_copies(Ragged.from_lists(lists), equal_too=True).tolist() == again


@pytest.mark.parametrize(
    "preset, protocol, left_out, kept",
    [
        ("default", "leave_one_out", 1, 0),
        ("default", "challenge", 2, 0),
        ("paper", "paper", 0, 1),
        ("reference", "leave_one_out", 0, 1),
    ],
)
def test_only_the_published_presets_keep_copies(preset, protocol, left_out, kept):
    config = configured(preset, {"split.protocol": protocol})
    copies = copies_under(config, Ragged.from_lists([[1, 2, 3], [1, 2], [1, 2, 3]]))
    assert copies_summary(config, copies) == {"left_out": left_out, "kept": kept}

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jplcont.data.packing import Packing
from jplcont.data.ragged import Ragged
from jplcont.data.seen import seen_bits

tracks = st.integers(0, 40)


@given(
    st.lists(st.lists(tracks, max_size=90)),
    st.lists(tracks, min_size=1),
    st.sampled_from([2, 32, 70]),
)
def test_the_bits_match_a_plain_loop(lists, negatives, length):
    playlists, negatives = Ragged.from_lists([*lists, [1, 2]]), np.sort(negatives)
    entries, positions = Packing(playlists, length, 1, 0).at(np.arange(5))
    bits, owners = seen_bits(playlists, entries, positions, negatives), playlists.owners()
    for (row, slot), entry in np.ndenumerate(entries):
        played = playlists.values[playlists.offsets[owners[entry]] : entry + 1]
        assert (bits[row, slot // 32] >> slot % 32 & 1).tolist() == np.isin(
            negatives, played
        ).tolist()

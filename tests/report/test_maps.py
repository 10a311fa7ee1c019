from itertools import combinations

import numpy as np
import pytest

from jplcont.report.embedding import Region, embed, regions
from jplcont.report.maps import label_places
from tests.report.samples import track_map

pytestmark = pytest.mark.filterwarnings("error")


def test_tsne_is_seeded_and_its_regions_find_the_artists():
    tracks = track_map(100, list("abcdefghij"))
    points, method = embed(tracks.vectors)
    assert method == "t-SNE"
    np.testing.assert_array_equal(points, embed(tracks.vectors)[0])
    found = [region.artists for region in regions(points, tracks.artists)]
    assert sorted(found) == [[(artist, 10)] for artist in "abcdefghij"]


@pytest.mark.parametrize(
    "vectors", [np.eye(2), np.array([[1], [-1]]), np.ones((200, 4)), np.full((3, 4), np.nan)]
)
def test_degenerate_vectors_still_get_places(vectors):
    points, method = embed(vectors)
    assert (points.shape, method) == ((len(vectors), 2), "PCA")
    assert np.isfinite(points).all()
    assert len(regions(points, ["a"] * len(vectors))) == 1


def test_labels_of_close_regions_move_apart():
    points = np.array([[0.5, 1], [0.5, 0.99], [0.52, 0.98], [0, 0], [1, 0]])
    places = label_places(points, [Region(np.array([n]), []) for n in range(5)])
    assert all(abs(a[1] - b[1]) > 0.09 for a, b in combinations(places[:3], 2))
    np.testing.assert_array_equal(places[3:], points[3:])

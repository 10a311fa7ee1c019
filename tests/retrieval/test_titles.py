import pytest

from jplcont.retrieval.title_index import TitleIndex

NAMES = [
    *[
        "Workout",
        "work out",
        "Workout Mix",
        "Été 2017",
        "🔥🔥🔥",
        "😴",
        "run 🏃🏽‍♀️",
        "party",
        "dirty",
    ],
    *["rock", "Classic Rock", "road trip", "roadtrip songs", "chill", "<3", "2016", "my jazz"],
    *["my mix", "my songs", "Любовь", "🇫🇷", "rap", "trap", None, "", " "],
]


@pytest.fixture(scope="module")
def index():
    return TitleIndex(NAMES)


@pytest.mark.parametrize(
    "title, same, alike",
    [
        ("w o r k o u t", ["Workout", "work out"], ["Workout Mix"]),
        ("WORK-OUT!!", ["Workout", "work out"], ["Workout Mix"]),
        ("wrokout", [], ["Workout", "work out", "Workout Mix"]),
        ("ete'2017", ["Été 2017"], []),
        ("🔥", ["🔥🔥🔥"], []),
        ("🏃", [], ["run 🏃🏽‍♀️"]),
        ("Rock", ["rock"], ["Classic Rock"]),
        ("road trip", ["road trip"], ["roadtrip songs"]),
        ("chilllll", ["chill"], []),
        ("partu", [], ["party"]),
        ("rap", ["rap"], []),
        ("<3", ["<3"], []),
        ("ЛЮБОВЬ", ["Любовь"], []),
        *((title, [], []) for title in ["2015", "my funeral", "sock", "🎄", "🇫🇮", "", "?"]),
    ],
)
def test_what_is_alike(index, title, same, alike):
    playlists, similarities = index.similar(title, 10)
    assert [NAMES[number] for number in playlists] == same + alike
    assert similarities.tolist() == sorted(similarities, reverse=True)
    assert (similarities == 1).sum() == len(same) and (similarities > 0).all()


def test_a_misspelling_in_use_still_finds_the_common_title_up_to_the_limit():
    index = TitleIndex(["summer"] * 20 + ["sumer"])
    assert index.similar("sumer", 3)[0].tolist() == [20, 0, 1]
    assert index.similar("summer", 99)[0].tolist() == list(range(20))


@pytest.mark.parametrize("names", [[], [None]])
def test_no_titles(names):
    assert [len(part) for part in TitleIndex(names).similar("gym", 5)] == [0, 0]

import gzip
import json
import zipfile
from pathlib import Path

import pytest

from jplcont import InputError, read_playlists
from jplcont.data.formats.submission import read_challenge, write_submission

CHALLENGE = Path(__file__).parents[2] / "inputs" / "playlists" / "challenge_set.json"
SEED, *URIS = (f"spotify:track:{number:022}" for number in range(501))
VALID = {
    "team": "Les Zoés",
    "email": "z@example.org",
    "pids": [7, 0],
    "seeds": [[], [SEED]],
    "answers": [URIS, URIS[::-1]],
}


def test_the_challenge_set_is_read_plain_or_zipped(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.write(CHALLENGE, CHALLENGE.name)
        archive.writestr("sample_submission.csv", "team_info,a,b\n")
    listed = json.loads(CHALLENGE.read_text())["playlists"]
    for path in CHALLENGE, tmp_path / "set.zip":
        pids, playlists = read_challenge(path)
        assert pids == [one["pid"] for one in listed]
        assert playlists.names == [one.get("name") for one in listed]
        assert playlists.to_lists() == read_playlists(CHALLENGE).to_lists()


def test_a_set_of_titles_alone(tmp_path):
    (tmp_path / "a.json").write_text('{"playlists": [{"pid": 3, "name": "gym", "tracks": []}]}')
    pids, playlists = read_challenge(tmp_path / "a.json")
    assert (pids, playlists.names, playlists.to_lists()) == ([3], ["gym"], [[]])


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a b c\n", "not a challenge set"),
        ('{"playlists": [{"tracks": []}]}', "missing required field `pid`"),
        ('{"playlists": []}', "no playlists"),
        ('{"playlists": [{"pid": 1, "tracks": []}, {"pid": 1, "tracks": []}]}', "pid 1 occurs 2"),
    ],
)
def test_other_files_are_refused(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        read_challenge(tmp_path / "a.json")


def test_a_submission(tmp_path):
    write_submission(tmp_path / "a.csv.gz", **VALID | {"answers": iter(VALID["answers"])})
    lines = gzip.decompress((tmp_path / "a.csv.gz").read_bytes()).decode().splitlines()
    assert [line.split(",") for line in lines] == [
        ["team_info", "Les Zoés", "z@example.org"],
        ["7", *URIS],
        ["0", *URIS[::-1]],
    ]


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"team": "a,b"}, "without commas"),
        ({"team": "a\n1"}, "one line"),
        ({"email": "nobody"}, "not an email"),
        ({"pids": [7, 7]}, "pid 7 occurs 2"),
        ({"answers": [URIS]}, "one answer"),
        ({"answers": [URIS] * 3}, "one answer"),
        ({"answers": [URIS, URIS[1:]]}, "pid 0 has 499 tracks"),
        ({"answers": [URIS, [URIS[1], *URIS[1:]]]}, "more than once"),
        ({"answers": [URIS, [SEED, *URIS[1:]]]}, "seed tracks"),
        ({"answers": [URIS, ["7", *URIS[1:]]]}, "'7', which is not a Spotify"),
    ],
)
def test_a_broken_rule_leaves_the_earlier_file(tmp_path, change, cause):
    (tmp_path / "a.csv.gz").write_text("earlier")
    with pytest.raises(InputError, match=cause):
        write_submission(tmp_path / "a.csv.gz", **VALID | change)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]

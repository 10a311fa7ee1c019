"""Files as people save them read like clean ones, or are refused with the cause."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont import InputError, read_playlists
from jplcont.data.formats import limits, read_tracks
from jplcont.data.formats.assemble import cleaned, joined
from jplcont.data.formats.files import InputFile, Location
from jplcont.data.formats.playlists import lines
from jplcont.data.formats.text import as_utf8

ID = "5UY7vLvGb462yvz9bcQZV5"
URI = f"spotify:track:{ID}"
CLEAN = 'playlist_id,track_id,position,title\np,b,2,"Été, 2"\nq,007,1,Ça\np,é,1,x\n'
PLAYLISTS = [["é", "b"], ["007"]]
PAIRS = "".join(f"{user} {user}{item}\n" for user in (1, 2) for item in range(8))


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


SAVED_AS = {
    "utf16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces round cells": CLEAN.replace(",", " , "),
    "title rows": "My song list\nUser:,me\n\n" + CLEAN,
    "group names": "Where,,What,\n" + CLEAN,
    "words": CLEAN.replace("playlist_id,track_id", "Playlist ID,TrackId"),
    "trailing separators": CLEAN.replace("Ça\n", "Ça,\n"),
    "stray quote": CLEAN.replace("Ça", '12" Mix'),
    "totals": CLEAN + "Total,3,4,\n",
    "repeated header": CLEAN.replace("q,", "playlist_id,track_id,position,title\nq,"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", ["mixes.csv", "mixes.txt"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_table(saved, name, form):
    assert read_playlists(saved(name, SAVED_AS[form])).to_lists() == PLAYLISTS


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("a.txt", "user item\n1 a\n2 b\n1 c\n", [["a", "c"], ["b"]]),
        ("a.txt", "user  item rating timestamp\n1 a 5  9\n1\tc 4 8\n", [["c", "a"]]),
        ("a.inter", "user_id:token\titem_id:token\n1\ta\n1\tc\n", [["a", "c"]]),
        ("a.txt", "1,5\n2,6\n1,7\n", [["5", "7"], ["6"]]),
        ("a.txt", "a, b, c\nd,e\n", [["a", "b", "c"], ["d", "e"]]),
        ("a.txt", "# mixes\na\tb c\n\nd\n", [["a", "b", "c"], ["d"]]),
        ("a.txt", "a b\nc d\ne f g\n", [["a", "b"], ["c", "d"], ["e", "f", "g"]]),
        ("a.txt", "Zoé - Brume\nPike, Ash - Ferry\n", [["Zoé - Brume", "Pike, Ash - Ferry"]]),
        ("a.csv", "Title,Artist,Time\nBrume,Zoé,3:40\nSalt,Tin,2:10\n", [["Zoé - Brume", "Tin - Salt"]]),
        ("a.csv", "playlist,song,artist\np,Brume,Zoe\N{COMBINING ACUTE ACCENT}\n", [["Zoé - Brume"]]),
        ("a.csv", "id,pid,title,artist\n1,p,a,A\n2,q,a,A\n3,p,b,B\n", [["A - a", "B - b"], ["A - a"]]),
        ("a.csv", "user_id,playlist_name,track_id\n1,Gym,a\n2,Gym,b\n", [["a"], ["b"]]),
        ("a.csv", "pid,track_id\n1,12.0\n1,7.0\n", [["12", "7"]]),
        ("a.csv", "pid,track_id\n1,NA\n1,null\n", [["NA", "null"]]),
        ("a.csv", f"Spotify ID,Title\n{ID},x\n", [[URI]]),
        ("a.csv", f"{URI}\n{URI}\n", [[URI, URI]]),
        ("a.csv", "pid,tracks\n1,\"['a', 'b']\"\n2,c d\n", [["a", "b"], ["c", "d"]]),
        ("a.csv", "user,item,date,time\n1,a,2024-01-02,09:00\n1,b,2024-01-02,08:00\n", [["b", "a"]]),
        ("a.csv", "pid,tracks\n1,\"['Zoé - Brume', 'b']\"\n", [["Zoé - Brume", "b"]]),
        ("a.txt", "Porch\nZoé - Brume\nTin - Salt\nTin - Wire\n", [["Zoé - Brume", "Tin - Salt", "Tin - Wire"]]),
        ("a.csv", "user,item,playtime\n1,a,200\n1,b,100\n", [["a", "b"]]),
        ("a.tsv", 'pid\titem\ttitle\n1\ta\t"Heroes\n1\tb\t7" x\n', [["a", "b"]]),
        ("a.json", '[["a", 7], ["b"]]', [["a", "7"], ["b"]]),
        ("a.json", '{"Gym": ["a", "b"], "Porch": ["c"]}', [["a", "b"], ["c"]]),
        ("a.json", '{"name": "x", "tracks": ["a", null, "b"]}'.encode("utf-16"), [["a", "b"]]),
        ("a.json", '[{"pid": 1, "track_id": 5}, {"pid": "1", "track_id": 6.0}]', [["5", "6"]]),
        ("a.json", '{"playlists": [{"name": "x", "tracks": []}]}', [[]]),
        (
            "a.json",
            '{"playlists": [{"tracks": [{"track_uri": "a", "position": 2},'
            ' {"track_uri": "b", "position": 1}]}]}',
            [["b", "a"]],
        ),
        (
            "api.json",
            json.dumps({"tracks": {"items": [{"track": {"id": ID, "uri": URI}}, {"track": None}]}}),
            [[URI]],
        ),
        ("a.jsonl", '["a", "b"]\r\n["c"]\r\n', [["a", "b"], ["c"]]),
        ("a.m3u", f"100%fat.mp3\nhttps://open.spotify.com/track/{ID}?si=1\n", [["100%fat.mp3", URI]]),
        ("a.zip", zipped({"10.txt": "c d e", "2.txt.gz": gzip.compress(b"a")}), [["a"], list("cde")]),
    ],
)  # fmt: skip
def test_other_forms(saved, name, content, expected):
    assert read_playlists(saved(name, content)).to_lists() == expected


@pytest.mark.parametrize(
    "early, late",
    [
        ("9", "10"),
        ("9.0", "1e1"),
        ("9,5", "10"),
        ("999.999.999", "1.000.000.000"),
        ("1700000000000000001", "1700000000000000002"),
        ("2024-02-01T10:00:00+05:30", "2024-02-01T05:00:00Z"),
        ("2024-02-01", "2024-02-01 00:00:00.5"),
        ("2024/9/30", "2024/10/1"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/24 11:00 PM", "2/1/24 12:10 AM"),
        ("1/31/2024 12:10 AM", "1/31/2024 1:00 AM"),
        ("02.01.2024 10:00", "01.02.2024 09:00"),
        ("31 Jan 2024", "1 February 2024"),
        ("Jan 31, 2024", "Feb 1, 2024"),
        ("Wed, 31 Jan 2024 10:00:00 +0100", "Wed, 31 Jan 2024 09:30:00 GMT"),
    ],
)
def test_spellings_of_order(saved, early, late):
    path = saved("a.csv", f"user;item;timestamp\n1;late;{late}\n1;early;{early}\n")
    assert read_playlists(path).to_lists() == [["early", "late"]]


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.csv", "user,item,date\n1,a,01/02/2024\n1,b,02/01/2024\n", "row 2: '01/02/2024'.*ambiguous"),
        ("a.csv", "user,item,date\n1,a,13/02/2024\n1,b,02/13/2024\n", "row 3.*a date like"),
        ("a.csv", "user,item,ts\n1,a,23:50\n1,b,0:10\n", "not a position, or a date"),
        ("a.csv", "user,item,pos\n1,a,999\n1,b,1.000\n", "ambiguous"),
        ("a.csv", "user,item,ts\n1,a,1.70001E+12\n1,b,1.70001E+12\n", "spreadsheet has rounded"),
        ("a.csv", "x\n\npid,item,pos\n1,a,1\n\n1,b,\n", "row 6: an empty cell"),
        ("a.csv", "pid,item\n1,1.23457E+11\n", "turned into a number"),
        ("a.csv", "pid,item\n1,a\n,b\n", "row 3 has a track but no 'pid'"),
        ("a.csv", "pid,title,item\n1,Slow, Slower,a\n", "row 2 has more cells"),
        ("a.csv", 'pid,item,title\n1,a,"open\n1,b,x\n', "line 2 opens a quote"),
        ("a.csv", "crate,item\nx,a\nx,b\ny,c\n", "--columns.playlist"),
        ("a.csv", "1,5\n1,6\n", "--columns.track"),
        ("a.csv", "pid,item\n", "empty"),
        ("a.txt", "crate tune\n1 5\n1 6\n", "--columns.track"),
        ("a.txt", "1 5 3 978300760\n2 6 4 978300761\n", "looks like a table"),
        ("a.txt", PAIRS.replace("\n", " 5\n"), "looks like a table"),
        ("a.txt", PAIRS + "2\n", "'2' has not two fields"),
        ("a.txt", bytes(range(128)), "binary"),
        ("a.txt", "spotify:episode:abc", "no playlist.*podcast"),
        ("a.xlsx", zipped({"[Content_Types].xml": ""}), "save it as CSV"),
        ("a.json", "[" * 100_000, "nesting"),
        ("a.json", '{"error": {"status": 401}}', "no track column"),
        ("a.json", '{"playlists": [{"tracks": ["a"]}, {"name": "x"}]}', "x has no list of tracks"),
        ("a.parquet", b"PAR1 cut short", "cannot be read"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ("a.zip", zipped({"a.csv": CLEAN})[:-30], "damaged"),
        ("a.zip", zipped({"a.csv": CLEAN, "b.json": "{"}), r"\(b.json\): is not valid JSON"),
    ],
)  # fmt: skip
def test_refusals(saved, name, content, cause):
    path = saved(name, content)
    with pytest.raises(InputError, match=cause) as refusal:
        read_playlists(path)
    assert str(refusal.value).count(str(path)) == 1


def test_missing_path(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such file"):
        read_playlists(tmp_path / "nowhere")


def test_flags_name_columns(saved):
    path = saved("a.txt", "crate,tune,when\nx,a,2\ny,b,1\nx,c,1\n")
    columns = {"playlist": "Crate", "track": "tune", "order": "when"}
    assert read_playlists(path, columns).to_lists() == [["c", "a"], ["b"]]
    assert read_playlists(path, columns | {"order": "none"}).to_lists() == [["a", "c"], ["b"]]
    assert read_playlists(path, columns | {"playlist": "none"}).to_lists() == [["b", "c", "a"]]
    with pytest.raises(InputError, match="order=after is not a column; the columns are 'crate'"):
        read_playlists(path, columns | {"order": "after"})


def test_flags_number_the_columns_of_a_file_without_header(saved):
    path = saved("u.data", "1\t5\t3\t20\n1\t6\t4\t10\n")
    columns = {"playlist": "1", "track": "2", "order": "4"}
    assert read_playlists(path, columns).to_lists() == [["6", "5"]]


def test_parquet_with_lists_and_with_times(tmp_path):
    path = tmp_path / "a [1].parquet"
    pl.DataFrame({"name": ["x", "y"], "tracks": [[3, 1], [2]]}).write_parquet(path)
    playlists = read_playlists(path)
    assert (playlists.to_lists(), playlists.names) == ([["3", "1"], ["2"]], ["x", "y"])
    times = [datetime(2024, 2, 1), datetime(2024, 1, 2)]
    pl.DataFrame({"user": [1, 1], "item": [5.0, 6.0], "time": times}).write_parquet(path)
    assert read_playlists(path).to_lists() == [["6", "5"]]


def test_a_folder_reports_the_files_it_passes_over(saved):
    saved("mixes/notes.txt", "Remember to buy more tape\n")
    saved("mixes/tracks.csv", "track_id,title\na,x\n")
    saved("mixes/empty.m3u", "#EXTM3U\n")
    folder = saved("mixes/Stats.m3u", "a.mp3\n").parent
    playlists = read_playlists(folder)
    assert playlists.to_lists() == [["a.mp3"]]
    assert list(playlists.skipped) == [
        f"{folder / 'empty.m3u'}: the playlist is empty",
        f"{folder / 'notes.txt'}: reads as prose",
    ]


@pytest.mark.parametrize(
    "limit, name, content",
    [
        ("EXPANSION_ALLOWANCE", "a.txt.gz", gzip.compress(b"a " * 10**6)),
        ("EXPANSION_ALLOWANCE", "a.zip", zipped({"a.txt": "a " * 10**6})),
        ("MAX_FILE_BYTES", "a.csv", CLEAN),
        ("MAX_LINE_BYTES", "a.txt", "a b c\n" + "a " * 11),
        ("MAX_PLAYLIST_TRACKS", "a.txt", "a " * 21),
        ("MAX_PLAYLIST_TRACKS", "a.csv", "pid,item\n" + "1,a\n" * 21),
    ],
    ids=range(6),
)
def test_limits(saved, monkeypatch, limit, name, content):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(InputError, match="limit"):
        read_playlists(saved(name, content))


def test_tracks_table(saved):
    text = f"Songs\nID;Name;Artist;File\n1; Brume ;;a/1.mp3\n1;x;Zoé;\nopen.spotify.com/track/{ID};;;\n"
    assert read_tracks(saved("t.csv", text)).frame.rows() == [
        ("1", "Brume", "Zoé", None, "a/1.mp3"),
        (URI, None, None, None, None),
    ]
    with pytest.raises(InputError, match="no track column; call it track_id"):
        read_tracks(saved("t.csv", "year,genre\n1999,folk\n"))


@given(st.lists(st.lists(st.text("a0é_", min_size=1), min_size=3), min_size=1, max_size=5))
def test_lines_match_splitting_them(lists):
    texts = [" \t".join(one).encode() + b" \n\n" for one in lists]
    parts = [lines.read(InputFile(Location(Path("x"), 0), text, {})) for text in texts]
    playlists = cleaned(joined(parts))
    assert playlists.to_lists() == lists
    assert playlists.catalog.ids == list(dict.fromkeys(track for one in lists for track in one))


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from("pqr"),
            st.sampled_from("abcd"),
            st.integers(-2, 11),
            st.text('é",;\n x'),
        ),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_tables_match_a_plain_sort(tmp_path_factory, rows, separator, encoding):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("pid", "item", "pos", "title"), *rows])
    ordered = sorted(rows, key=lambda row: row[2])
    assert read_playlists(path).to_lists() == [
        [row[1] for row in ordered if row[0] == playlist]
        for playlist in dict.fromkeys(row[0] for row in rows)
    ]


@given(
    st.text("a1 ,#§é±ñ€\n", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
)
def test_text_is_decoded_however_little_it_looks_like_prose(text, encoding):
    text = f"{text}é."
    assert as_utf8(text.encode(encoding)) == text.encode()

import gzip
import io
import pickle

import numpy as np
import polars as pl
import pytest
from gensim.models import KeyedVectors

from jplcont import InputError
from jplcont.data.formats.features import read_features
from jplcont.data.formats.vectors import npz, word2vec
from jplcont.data.formats.vectors.reading import read_vectors

IDS = ["007", "Zoé%20-%20100%25%C2%A0x", "a%2Fb%2520"]
DECODED = ["007", "Zoé - 100%\N{NO-BREAK SPACE}x", "a%2Fb%20"]
VECTORS = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)


def npz_bytes(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["vectors", "vectors.gz"])
@pytest.mark.parametrize("options", [{}, {"write_header": False}, {"binary": True}])
def test_what_gensim_writes(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(word2vec, "BLOCK_BYTES", 100)
    keyed = KeyedVectors(5)
    keyed.add_vectors(IDS, VECTORS)
    keyed.save_word2vec_format(str(tmp_path / name), **options)
    ids, vectors = read_vectors(tmp_path / name)
    assert ids == DECODED
    np.testing.assert_array_equal(vectors, VECTORS, strict=True)


@pytest.mark.parametrize("stored", [VECTORS, np.asfortranarray(VECTORS, np.float64)])
def test_npz(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(npz, "BLOCK_BYTES", 50)
    np.savez_compressed(tmp_path / "a.npz", track_ids=[5, 6, 70], features=stored)
    ids, vectors, _ = read_features(tmp_path / "a.npz")
    assert ids == ["5", "6", "70"]
    np.testing.assert_array_equal(vectors, VECTORS, strict=True)


@pytest.mark.parametrize(
    "content, cause",
    [
        (pickle.dumps({}), "save_word2vec_format"),
        (gzip.compress(pickle.dumps({})), "save_word2vec_format"),
        (npz_bytes(track_ids=np.array(["a"], object), vectors=[[1]]), "object array"),
        (npz_bytes(track_ids=["a"], vectors=[[1], [2]]), "a row for each"),
        (npz_bytes(track_ids=["a", "b"], vectors=[[1], [1e300]]), "'b' has NaN or infinite"),
        (npz_bytes(ids=["a"], vectors=[[1]]), "needs the arrays"),
        (b"", "empty"),
        (b"a 1 2\nb nan 2\n", "'b' has NaN"),
        (b"a 1 2\nb 1\n", "'b' has 1 numbers, but the width is 2"),
        (b"2 3\na 1 2\nb 1 2\n", "'a' has 2 numbers, but the width is 3"),
        (b"a 1 2\nb 1 x\n", "not a number"),
        (b"a 1 2\na 1 2\n", "duplicate id: 'a'"),
        (b"3 2\na 1 2\n", "promises 3"),
        (b"2 5\na " + VECTORS[0].tobytes() + b"b \x00", "cut short at vector 2"),
        (b"99999999999 5\na " + VECTORS[0].tobytes(), "limit"),
    ],
    ids=range(15),
)
def test_refusals(tmp_path, content, cause):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(InputError, match=f"mine: .*{cause}"):
        read_vectors(tmp_path / "mine")


@pytest.mark.parametrize(
    "text",
    [
        ",track_id,title,genre,energy,live\n0,007,1999,folk,0.5,True\n1,b,21,pop,-2,False\n",
        "Features\nEnergy;Live;Track ID\n0,5; 1 ;007\n\n-2;0;b\n",
        '{"id": "007", "x": 0.5, "y": 1}\n{"id": "b", "x": -2, "y": 0}\n',
    ],
)
def test_feature_tables(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    ids, features, _ = read_features(tmp_path / "a.txt")
    assert (ids, features.tolist(), features.dtype) == (
        ["007", "b"],
        [[0.5, 1], [-2, 0]],
        "float32",
    )


def test_features_in_a_list_column(tmp_path):
    pl.DataFrame({"track_id": IDS, "embedding": VECTORS}).write_parquet(tmp_path / "a.parquet")
    ids, features, _ = read_features(tmp_path / "a.parquet")
    assert ids == IDS
    np.testing.assert_array_equal(features, VECTORS)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("track_id,x\na,1\nb,2\nc,n/a\n", "row 4: the value in column 'x'"),
        ('track_id,x\na,"1,234"\n', "ambiguous"),
        ("track_id,genre\na,folk\n", "no numeric column"),
    ],
)
def test_refused_feature_tables(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_features(tmp_path / "a.csv")

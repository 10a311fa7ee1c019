"""Reads one vector a track from word2vec text, word2vec binary or npz, without ever unpickling."""

import gzip
from pathlib import Path
from typing import IO, cast

import numpy as np

from jplcont.data.formats.files import GZIP_MAGIC
from jplcont.data.formats.problems import blaming
from jplcont.data.formats.text import ZIP_MAGIC
from jplcont.data.formats.vectors.matrix import Vectors, checked
from jplcont.data.formats.vectors.npz import read_npz
from jplcont.data.formats.vectors.word2vec import read_word2vec, unescaped
from jplcont.errors import InputError


def read_vectors(path: str | Path) -> Vectors:
    """The ids and their rows; raises InputError if the file is unusable."""
    path = Path(path)
    with blaming(path):
        with path.open("rb") as file:
            magic = file.read(6)
        if magic.startswith(ZIP_MAGIC):
            return checked(*read_npz(path))
        if magic == np.lib.format.MAGIC_PREFIX:
            raise InputError("holds no ids; use numpy.savez(path, track_ids=..., vectors=...)")
        with gzip.open(path) if magic.startswith(GZIP_MAGIC) else path.open("rb") as stream:
            ids, vectors = read_word2vec(cast(IO[bytes], stream), path.stat().st_size)
        return checked([unescaped(word) if "%" in word else word for word in ids], vectors)

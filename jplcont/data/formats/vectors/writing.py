"""Writes vectors with their ids, a block at a time, in forms that `read_vectors` reads."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from jplcont.data.formats.vectors.matrix import BLOCK_BYTES
from jplcont.data.formats.vectors.word2vec import escaped
from jplcont.system.files import replacing


def write_vectors(stem: Path, ids: Sequence[str], vectors: np.ndarray) -> None:
    """Writes `stem.npz`, and word2vec's text format as `stem.txt`."""
    if vectors.ndim != 2 or len(vectors) != len(ids):
        raise ValueError(f"{len(ids)} ids do not fit vectors of shape {vectors.shape}")
    with replacing(Path(f"{stem}.npz")) as file, zipfile.ZipFile(file, "w") as archive:
        text = f"<U{max(map(len, ids), default=1)}"
        _write_array(archive, "track_ids", ids, text, (len(ids),))
        _write_array(archive, "vectors", vectors, "<f4", vectors.shape)
    with replacing(Path(f"{stem}.txt")) as file:
        _write_word2vec(file, ids, vectors)


def _spans(rows: int, row_bytes: int) -> Iterator[slice]:
    step = max(4 * BLOCK_BYTES // max(row_bytes, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def _write_array(
    archive: zipfile.ZipFile,
    name: str,
    rows: Sequence[str] | np.ndarray,
    dtype: str,
    shape: tuple[int, ...],
) -> None:
    """Unlike numpy.savez, this never holds every id padded to the longest, which is gigabytes."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        for span in _spans(len(rows), np.dtype((dtype, shape[1:])).itemsize):
            member.write(np.asarray(rows[span], dtype).tobytes())


def _write_word2vec(file: BinaryIO, ids: Sequence[str], vectors: np.ndarray) -> None:
    file.write(b"%d %d\n" % vectors.shape)
    for span in _spans(len(ids), 4 * vectors.shape[1]):
        words, block = list(map(escaped, ids[span])), np.asarray(vectors[span], "<f4")
        # polars prints the shortest digits that give each float back, and on all cores.
        frame = pl.DataFrame(block, orient="row").insert_column(0, pl.Series("id", words))
        text = io.BytesIO()  # as in `save_frame`
        frame.write_csv(text, separator=" ", include_header=False, quote_style="never")
        file.write(text.getbuffer())

"""An npz of ids and vectors. Object arrays are refused from their headers, unread."""

import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from jplcont.data.formats import limits
from jplcont.data.formats.problems import quoted
from jplcont.data.formats.vectors.matrix import BLOCK_BYTES, Vectors, allocate
from jplcont.errors import InputError


def read_npz(path: Path) -> Vectors:
    with zipfile.ZipFile(path) as archive:
        arrays = [name.removesuffix(".npy") for name in archive.namelist()]
        name = next((name for name in ("vectors", "features") if name in arrays), None)
        if name is None or "track_ids" not in arrays:
            raise InputError(
                f"needs the arrays track_ids and vectors or features, but has {quoted(arrays)}"
            )
        try:
            with archive.open("track_ids.npy") as stream:
                ids = _npy_ids(stream, path.stat().st_size)
            with archive.open(f"{name}.npy") as stream:
                return ids, _npy_matrix(stream, name, len(ids))
        except InputError:
            raise
        except (ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"is not a valid npz file ({error})") from None


def _npy_header(stream: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    is_old = npy.read_magic(stream) == (1, 0)
    header = npy.read_array_header_1_0(stream) if is_old else npy.read_array_header_2_0(stream)
    if header[2].hasobject:
        raise InputError(
            f"{name} is an object array, a pickle that could run code; save ids with "
            "numpy.array(ids, dtype=str) and vectors as one array of numbers"
        )
    return header


def _npy_ids(stream: IO[bytes], stored: int) -> list[str]:
    shape, _, dtype = _npy_header(stream, "track_ids")
    if len(shape) != 1 or dtype.kind not in "USiu":
        raise InputError(f"track_ids must be a row of text or integers, not {dtype} {shape}")
    limits.check_expansion(shape[0] * dtype.itemsize, stored, limits.MAX_FILE_BYTES)
    ids = np.frombuffer(stream.read(shape[0] * dtype.itemsize), dtype, shape[0]).tolist()
    return list(map(bytes.decode if dtype.kind == "S" else str, ids))


def _npy_matrix(stream: IO[bytes], name: str, count: int) -> np.ndarray:
    """Converts block by block, so that a float64 file is never held whole."""
    shape, is_transposed, dtype = _npy_header(stream, name)
    if len(shape) != 2 or shape[0] != count or dtype.kind not in "fiub":
        raise InputError(
            f"{name} must be numbers with a row for each of the {count:,} track_ids, "
            f"not {dtype} of shape {shape}"
        )
    vectors = allocate(*shape)
    stored = vectors.T if is_transposed else vectors
    step = max(BLOCK_BYTES // max(stored.shape[1] * dtype.itemsize, 1), 1)
    for start in range(0, len(stored), step):
        block = stored[start : start + step]
        values = np.frombuffer(stream.read(block.size * dtype.itemsize), dtype)
        with np.errstate(over="ignore"):  # reported as infinite values
            block[:] = values.reshape(block.shape)
    return vectors

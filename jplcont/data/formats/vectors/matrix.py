"""What every reader of vectors shares: the size limit and the checks on the result."""

from collections import Counter

import numpy as np

from jplcont.data.formats import limits
from jplcont.data.formats.problems import quoted
from jplcont.errors import InputError

Vectors = tuple[list[str], np.ndarray]  # ids, and float32 [ids, width]

BLOCK_BYTES = 4 * limits.MIB


def allocate(count: int, width: int) -> np.ndarray:
    if max(count, 1) * max(width, 1) > limits.MAX_VECTOR_VALUES:
        raise InputError(
            f"has {count:,} vectors of width {width:,}; "
            f"the limit is {limits.MAX_VECTOR_VALUES:,} values"
        )
    return np.empty((count, width), np.float32)


def checked(ids: list[str], vectors: np.ndarray) -> Vectors:
    if not vectors.size:
        raise InputError("is empty: it has no vectors")
    if len(set(ids)) < len(ids):
        repeated = Counter(ids).most_common(1)[0][0]
        raise InputError(f"has a duplicate id: {quoted(repeated)} occurs more than once")
    # Unlike isfinite on the whole array, this needs no array of the same shape.
    if not np.isfinite([vectors.min(), vectors.max()]).all():
        finite = np.isfinite(vectors.min(axis=1)) & np.isfinite(vectors.max(axis=1))
        raise InputError(f"the vector of {quoted(ids[finite.argmin()])} has NaN or infinite values")
    return ids, vectors

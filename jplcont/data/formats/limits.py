"""The most that the readers accept. docs/data.md lists the same figures."""

from jplcont.errors import InputError

MIB = 2**20
GIB = 2**30

MAX_FILE_BYTES = 16 * GIB  # one file, expanded; the whole MPD as one CSV is about 12 GB
MAX_ZIP_BYTES = 512 * GIB  # all the playlist files of a zip, expanded; MPD is 33 GB
MAX_EXPANSION = 300  # MPD expands 6 times, and deflate can reach 1,032
EXPANSION_ALLOWANCE = 128 * MIB  # up to here any ratio is harmless
MAX_LINE_BYTES = 64 * MIB
MAX_PLAYLIST_TRACKS = 1_000_000
MAX_COLUMNS = 20_000
MAX_JSON_KEYS = 2_000  # different keys among the records of a file
MAX_VECTOR_VALUES = 2**32  # 4.7 times MPD's tracks at width 400


def check_expansion(expanded: int, stored: int, most: int) -> None:
    if expanded > most:
        raise InputError(f"is larger than the limit of {most // GIB} GiB; split it")
    if expanded > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * stored):
        raise InputError(
            f"expands to over the limit of {MAX_EXPANSION} times its size; "
            "if you trust it, unpack it first"
        )

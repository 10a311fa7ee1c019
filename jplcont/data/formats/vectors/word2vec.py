"""word2vec's text and binary formats, read block by block straight into the result."""

import re
from functools import partial
from typing import IO
from urllib.parse import quote, unquote

import numpy as np

from jplcont.data.formats import limits
from jplcont.data.formats.problems import quoted
from jplcont.data.formats.vectors.matrix import BLOCK_BYTES, Vectors, allocate
from jplcont.errors import InputError

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_MAX_ID_BYTES = 2**16


def escaped(track_id: str) -> str:
    """
    >>> escaped("Zoé - 100%")
    'Zoé%20-%20100%25'
    """
    return re.sub(r"[\s%]", lambda mark: quote(mark[0]), track_id)


def unescaped(word: str) -> str:
    """Decodes whitespace and % alone: any other escape is part of the id, as in a link."""

    def decoded(escapes: re.Match[str]) -> str:
        text = unquote(escapes[0])
        return text if text == "%" or text.isspace() else escapes[0]

    return re.sub(r"(?i)%[0-7][0-9a-f]|%[c-e][0-9a-f](?:%[89ab][0-9a-f]){1,2}", decoded, word)


def read_word2vec(stream: IO[bytes], stored: int) -> Vectors:
    start = stream.read(BLOCK_BYTES)
    if _PICKLE_START.match(start):
        raise InputError(
            "is a pickle, such as gensim's `save` writes, and loading it could run code; "
            "write it with model.wv.save_word2vec_format(path) instead"
        )
    header = re.match(rb"(?:\xef\xbb\xbf)?\s*(?:(\d{1,18})[ \t]+([1-9]\d{0,17})[ \t\r]*\n)?", start)
    assert header is not None  # every part is optional
    stream.seek(header.end())
    body = start[header.end() :]
    if header[1] and _is_binary(body, int(header[2])):
        return _read_binary(stream, int(header[1]), int(header[2]))

    lines = 1
    while block := stream.read(BLOCK_BYTES):
        lines += block.count(b"\n")
        limits.check_expansion(stream.tell(), stored, 4 * limits.MAX_FILE_BYTES)
    stream.seek(header.end())
    width = int(header[2]) if header[1] else len(body.partition(b"\n")[0].split()) - 1
    if width < 1:
        cause = "its first line has no numbers after the id" if body else "it is empty"
        raise InputError(f"is not in word2vec or npz format: {cause}")
    ids, vectors = _read_text(stream, lines, width)
    if header[1] and len(ids) != int(header[1]):
        raise InputError(f"its first line promises {int(header[1]):,} vectors, not {len(ids):,}")
    return ids, vectors


def _is_binary(body: bytes, width: int) -> bool:
    first = body.partition(b" ")[2][: 4 * width].partition(b"\n")[0]
    line = body.partition(b"\n")[0]
    if len(line.split()) == width + 1 and _numbers([line.split(None, 1)[1]]) is not None:
        return False
    return not first.isascii() or len(first) < 2 or bool(_NOT_TEXT.search(body, 0, 4096))


def _numbers(lines: list[bytes]) -> np.ndarray | None:
    try:
        return np.loadtxt(lines, np.float32, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None


def _read_text(stream: IO[bytes], most: int, width: int) -> Vectors:
    ids: list[str] = []
    vectors = allocate(most, width)
    while block := stream.read(BLOCK_BYTES):
        rest = stream.readline(limits.MAX_LINE_BYTES)
        if len(rest) == limits.MAX_LINE_BYTES:
            raise InputError(f"a line is longer than the limit of {len(rest) // limits.MIB} MiB")
        rows = [row for line in (block + rest).split(b"\n") if (row := line.split(None, 1))]
        if not rows:
            continue
        numbers = _numbers([row[1] for row in rows]) if min(map(len, rows)) == 2 else None
        if numbers is None or numbers.shape != (len(rows), width):
            raise InputError(next(filter(None, map(partial(_fault, width), rows)), "is not text"))
        vectors[len(ids) : len(ids) + len(rows)] = numbers
        ids += [row[0].decode() for row in rows]
    return ids, vectors[: len(ids)]


def _fault(width: int, row: list[bytes]) -> str | None:
    word = quoted(row[0].decode(errors="replace"))
    numbers = _numbers(row[1:]) if len(row) == 2 else np.zeros((1, 0))
    if numbers is None:
        return f"is not in word2vec format: the row of {word} has a value that is not a number"
    if numbers.size != width:
        return f"the row of {word} has {numbers.size} numbers, but the width is {width}"
    return None


def _read_binary(stream: IO[bytes], count: int, width: int) -> Vectors:
    ids: list[str] = []
    vectors = allocate(count, width)
    block, start = b"", 0
    for row in range(count):
        if len(block) - start < _MAX_ID_BYTES + 4 * width:
            block, start = block[start:] + stream.read(BLOCK_BYTES + 4 * width), 0
        space = block.find(b" ", start, start + _MAX_ID_BYTES)
        if space < 0 or space + 4 * width >= len(block):
            raise InputError(f"is damaged or cut short at vector {row + 1:,} of {count:,}")
        ids.append(block[start:space].lstrip(b"\n").decode())
        vectors[row] = np.frombuffer(block, "<f4", width, space + 1)
        start = space + 1 + 4 * width
    if block[start:].strip():
        raise InputError(f"has more than the {count:,} vectors that its first line promises")
    return ids, vectors

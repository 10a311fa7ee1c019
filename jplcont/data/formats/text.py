"""Bytes in any usual encoding to UTF-8 with plain line ends."""

import math
import re

import charset_normalizer

from jplcont.data.formats import limits
from jplcont.data.formats.problems import NoPlaylists
from jplcont.errors import InputError

ZIP_MAGIC = b"PK\x03\x04"
_SPREADSHEET_MAGIC = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_MARKUP = re.compile(rb"\s*<(!doctype|html|head|body|\?xml|!--)", re.IGNORECASE)
_FENCE = b"```"


def as_utf8(data: bytes) -> bytes:
    if data.startswith(_SPREADSHEET_MAGIC):
        raise InputError("is a spreadsheet or an archive; save it as CSV, or name a zip *.zip")
    # Ids and titles are not prose, so plausibility scores mislead. With no threshold and a sample
    # of one character, the library goes by which of these encodings decodes the whole file.
    match = charset_normalizer.from_bytes(
        data,
        threshold=math.inf,
        steps=1,
        chunk_size=1,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError("is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    text = match.output().removeprefix("\ufeff".encode())
    if len(_CONTROL.findall(text, 0, 4096)) > max(2, min(len(text), 4096) // 25):
        raise InputError("is binary data, not text in UTF-8, UTF-16 or Windows-1252")
    if not re.search(rb"\S", text):
        raise NoPlaylists("the file is empty")
    if _MARKUP.match(text):
        raise InputError("is an HTML or XML page, not data; a failed download may have saved it")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if text.startswith(_FENCE):  # copied from a chat or a README
        text = text.partition(b"\n")[2].rstrip().removesuffix(_FENCE)
    return text


def check_line_lengths(text: bytes) -> None:
    start = 0
    while len(text) - start > limits.MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
        if end < 0:
            line = text.count(b"\n", 0, start) + 1
            most = limits.MAX_LINE_BYTES // limits.MIB
            raise InputError(f"line {line} is longer than the limit of {most} MiB")
        start = end + 1


def line_blocks(text: bytes, size: int = 16 * limits.MIB) -> list[slice]:
    """Runs of whole lines, so that a large file is parsed in bounded memory."""
    blocks, start = [], 0
    while start < len(text):
        end = text.find(b"\n", start + size) + 1 or len(text)
        blocks.append(slice(start, end))
        start = end
    return blocks


def first_lines(text: bytes, count: int = 100) -> list[str]:
    """Up to `count` lines, fewer if they are long; only the first can be cut short."""
    lines = text[: limits.MIB].split(b"\n", count)
    if len(lines) > count or (len(lines) > 1 and len(text) > limits.MIB):
        lines.pop()
    return [line.decode(errors="ignore") for line in lines]

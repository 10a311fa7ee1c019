"""A command's result in the form that was asked for, on stdout or in --out."""

import io
import json
import sys
from pathlib import Path

from jplcont.cli import display
from jplcont.cli.command_table import LISTING
from jplcont.cli.flags import Request
from jplcont.errors import InputError
from jplcont.system.files import write_atomically
from jplcont.system.manifest import Summary


def deliver(result: Summary, request: Request) -> None:
    form, out = request.options.format, request.options.out if request.command in LISTING else None
    texts = _texts(result, form)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a table is for the terminal, whatever it shows
        encoding = None if form == "table" else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if form in ("csv", "m3u") and (notes := display.notes(result)):
        print(notes, file=sys.stderr)
    if out is None:
        if len(texts) > 1:
            raise InputError("--format=m3u holds one playlist; give --out=FOLDER for several")
        print(texts[0], end="", flush=True)
        return
    from jplcont.cli.overwriting import check_out

    paths = [Path(out).expanduser()]
    if len(texts) > 1 or (form == "m3u" and paths[0].is_dir()):
        paths = [paths[0] / f"continuation-{n}.m3u8" for n in range(1, len(texts) + 1)]
    check_out(paths, request)
    if len(paths) > 1:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        write_atomically(path, text)
    print(f"Wrote {out}.", file=sys.stderr)
    if request.options.json:
        print(json.dumps(result), flush=True)


def _texts(result: Summary, form: str) -> list[str]:
    """One, or for M3U one for each playlist."""
    if form in ("json", "table"):
        return [(json.dumps(result) if form == "json" else display.as_text(result)) + "\n"]
    from jplcont.data.formats.writers import as_csv, as_m3u

    answers = [
        [track | {"reason": display.reason(track) or None} for track in one["recommendations"]]
        for one in result.get("continuations") or result["similar"]
    ]
    return [as_csv(answers)] if form == "csv" else list(map(as_m3u, answers))

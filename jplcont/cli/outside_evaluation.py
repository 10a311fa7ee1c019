"""`evaluate --lists` and `evaluate --out`, which are the `Evaluator` with files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from jplcont.cli.flags import Request
from jplcont.cli.overwriting import check_out
from jplcont.data.catalog import save_frame
from jplcont.data.formats.ranked_lists import read_lists
from jplcont.errors import InputError
from jplcont.pipeline.evaluation import last_tested
from jplcont.pipeline.evaluator import Evaluator
from jplcont.system import cluster
from jplcont.system.files import replacing
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Workdir

_FILES = "evaluation_train.jsonl", "evaluation_queries.jsonl", "evaluation_scores.parquet"


def evaluate_lists(request: Request, workdir: Workdir, limit: int | None) -> Summary:
    options = request.options
    lists = read_lists(Path(options.lists).expanduser()) if options.lists else {}
    if options.lists and not lists:
        raise InputError(f"{options.lists}: holds no lists")
    paths = [Path(options.out).expanduser() / name for name in _FILES] if options.out else []
    if paths:
        check_out(paths, request)
    evaluator = Evaluator(last_tested(workdir, limit))
    scores = evaluator.score(lists)
    if paths and cluster.leading():
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        train = (
            {"id": one, "tracks": tracks, "validation": evaluator.validation.get(one)}
            for one, tracks in zip(evaluator.train_ids, evaluator.train, strict=True)
        )
        _write_lines(paths[0], train)
        _write_lines(paths[1], evaluator.queries)
        save_frame(scores.per_query, paths[2])
    return scores.results | {"exported": list(map(str, paths))}


def _write_lines(path: Path, records: Iterable[Any]) -> None:
    with replacing(path) as file:
        file.writelines(msgspec.json.encode(record) + b"\n" for record in records)

"""What a fit shows while it runs: a progress bar, JSON lines and TensorBoard events."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

from jplcont.system import cluster
from jplcont.system.files import replacing


class Monitor:
    def __init__(self, name: str, folder: Path, step: int) -> None:
        self._active = cluster.leading()
        self._shown: dict[str, str] = {}
        self._bar = tqdm(
            desc=name,
            total=1.0,
            bar_format="{desc} {percentage:3.0f}%|{bar:16}| {elapsed}{postfix}",
            disable=not self._active,
            mininterval=0.5 if sys.stderr.isatty() else 20,
            miniters=0,
        )
        if not self._active:
            return
        # Steps after the checkpoint are about to be taken again.
        self._events = _Events(folder / "tensorboard", first_step=step + 1)
        path = folder / "metrics.jsonl"
        lines = path.read_bytes().splitlines() if path.exists() else []
        with replacing(path) as file:
            file.writelines(line + b"\n" for line in lines if _is_up_to(step, line))
        self._lines = path.open("a", buffering=1)

    def record(self, step: int, **values: float) -> None:
        if not self._active:
            return
        self._lines.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            scalar = {"tag": name.replace("@", "_at_"), "simple_value": float(value)}
            self._events.add(step, summary={"value": [scalar]})
            if "second" not in name:
                self._shown[name] = f"{name} {value:.4f}"

    def show(self, share_done: float, seconds_left: float, rate: str) -> None:
        left = f"at most {tqdm.format_interval(max(seconds_left, 0))} left"
        self._bar.set_postfix_str(", ".join([left, rate, *self._shown.values()]), refresh=False)
        self._bar.update(min(share_done, 1.0) - self._bar.n)

    def close(self) -> None:
        self._bar.close()
        if self._active:
            self._lines.close()
            self._events.close()


def _is_up_to(step: int, line: bytes) -> bool:
    try:
        return json.loads(line)["step"] <= step
    except (ValueError, KeyError, TypeError):  # half written, or damaged
        return False


class _Events:
    """Not SummaryWriter: a full disk kills its thread, and its queue then blocks for ever."""

    def __init__(self, folder: Path, first_step: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter

        folder.mkdir(parents=True, exist_ok=True)
        self._writer = EventsWriter(str(folder / "events"))
        self.add(first_step, session_log={"status": "START"})  # TensorBoard drops later steps

    def add(self, step: int, **content: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

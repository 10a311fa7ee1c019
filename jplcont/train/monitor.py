"""What a fit shows while it runs: a progress bar, JSON lines and TensorBoard events."""

import json
import sys
from pathlib import Path

from tqdm import tqdm

from jplcont import cluster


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
        from tensorboardX import SummaryWriter

        self._events = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
        # Steps after the checkpoint are about to be taken again.
        path = folder / "metrics.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        self._lines = path.open("w", buffering=1)
        self._lines.writelines(kept)

    def record(self, step: int, **values: float) -> None:
        if not self._active:
            return
        self._lines.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(name.replace("@", "_at_"), value, step)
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

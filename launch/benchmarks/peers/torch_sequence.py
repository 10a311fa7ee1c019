"""Training throughput of SASRec and BERT4Rec in PyTorch: the reference recipe and a tuned one."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from launch.benchmarks.peers import harness
from launch.benchmarks.peers.harness import CUDA, DEVICE, Tensors
from launch.benchmarks.peers.playlists import Playlists
from launch.benchmarks.peers.sequence_batches import PADDING, Batcher
from launch.benchmarks.peers.transformer import INIT_STD, Encoder
from launch.benchmarks.stopwatch import Result

_ADAM_RATE = 1e-3
_ADAGRAD_RATE = 0.003


@dataclass(frozen=True)
class Settings:
    playlists: str
    tracks: int
    kind: Literal["sasrec", "bert4rec"] = "sasrec"
    recipe: Literal["plain", "tuned"] = "plain"
    width: int = 400
    negatives: int = 3000
    length: int = 50
    batch_size: int = 128
    seconds: float = 10
    bfloat16: bool = True  # tuned only
    compile: bool = True  # tuned only


class Plain:
    """Padded playlists with their own negatives, dense Adam, eager float32."""

    def __init__(self, settings: Settings, batcher: Batcher, encoder: Encoder, table: Tensor):
        self.make_batch = batcher.padded
        self.note = f"{settings.negatives} negatives per playlist, fused dense Adam, eager float32"
        self.encoder, self.table = encoder, nn.Parameter(table)
        self.adam = torch.optim.Adam([self.table, *encoder.parameters()], _ADAM_RATE, fused=True)

    def step(self, batch: Tensors) -> Tensor:
        inputs, targets = batch["inputs"], batch["targets"]
        # Each lookup costs a table-sized gradient, so the two small ones are made together.
        looked_up = functional.embedding(torch.cat([inputs, targets.clamp(min=0)], 1), self.table)
        vectors, positives = looked_up.split([inputs.shape[1], targets.shape[1]], dim=1)
        negatives = functional.embedding(batch["negatives"], self.table)
        states = self.encoder(vectors, batch)
        # With the negatives on the left, their large gradient comes out contiguous.
        logits = torch.cat([(states * positives).sum(-1)[:, None], negatives @ states.mT], dim=1)
        loss = functional.cross_entropy(logits, targets.clamp(max=0), ignore_index=PADDING)
        loss.backward()
        self.adam.step()
        self.adam.zero_grad()
        return loss.detach()


class Tuned:
    """Packed rows, shared negatives, and row-wise Adagrad on only the rows that a step reads."""

    def __init__(self, settings: Settings, batcher: Batcher, encoder: Encoder, table: Tensor):
        self.make_batch = batcher.packed
        self.note = (
            f"{settings.negatives} shared negatives, sparse Adagrad, "
            f"{'compiled' if settings.compile else 'eager'} "
            f"{'bfloat16' if settings.bfloat16 else 'float32'}"
        )
        self.encoder, self.table, self.bfloat16 = encoder, table, settings.bfloat16
        self.squares = torch.zeros(len(table), device=DEVICE)
        self.log_q = torch.from_numpy(batcher.log_expected_draws()).to(DEVICE)
        self.adam = torch.optim.Adam(encoder.parameters(), _ADAM_RATE, fused=True)
        self.loss = self._loss
        if settings.compile:
            # On a CPU the compiler's own random numbers are much slower than eager ones.
            options = {"fallback_random": not CUDA}
            self.loss = torch.compile(self._loss, fullgraph=True, dynamic=False, options=options)

    def _loss(self, rows: Tensors, batch: Tensors) -> Tensor:
        targets, negatives = batch["targets"], batch["negatives"]
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self.bfloat16):
            states = self.encoder(rows["inputs"], batch)
            logits = functional.linear(states, rows["negatives"], -self.log_q[negatives])
        logits = logits.masked_fill(targets[:, None] == negatives, -1e9).float()
        positive = (states * rows["targets"]).sum(-1) - self.log_q[targets]
        return functional.softplus(logits.logsumexp(-1) - positive).mean()

    def _update_rows(self, ids: Tensor, gradient: Tensor) -> None:
        squares = torch.linalg.vector_norm(gradient, dim=1).square_()
        self.squares.index_add_(0, ids, squares, alpha=1 / gradient.shape[1])
        scale = self.squares[ids].add_(1e-12).rsqrt_().mul_(-_ADAGRAD_RATE)
        self.table.index_add_(0, ids, gradient.mul_(scale[:, None]))

    def step(self, batch: Tensors) -> Tensor:
        rows = {
            name: functional.embedding(batch[name], self.table).requires_grad_()
            for name in ("inputs", "targets", "negatives")
        }
        loss = self.loss(rows, batch)
        loss.backward()
        for name, gathered in rows.items():
            self._update_rows(batch[name].flatten(), gathered.grad.flatten(0, -2))
        self.adam.step()
        self.adam.zero_grad()
        return loss.detach()


def measure(settings: Settings) -> Result:
    causal = settings.kind == "sasrec"
    batcher = Batcher(
        Playlists.load(settings.playlists),
        tracks=settings.tracks,
        causal=causal,
        rows=settings.batch_size,
        length=settings.length,
        negatives=settings.negatives,
    )
    encoder = Encoder(causal, settings.width, settings.length).to(DEVICE)
    table = torch.empty(settings.tracks, settings.width, device=DEVICE).normal_(std=INIT_STD)
    recipe = (Plain if settings.recipe == "plain" else Tuned)(settings, batcher, encoder, table)

    losses = []
    stopwatch = harness.stopwatch(settings.seconds)
    for batch in harness.batches(recipe.make_batch):
        losses.append(recipe.step(harness.on_device(batch)))
        stopwatch.count(int((batch["targets"].numpy() != PADDING).sum()))
        if stopwatch.done:
            break
    return stopwatch.result() | {
        "first_loss": losses[0].item(),
        "last_loss": losses[-1].item(),
        "note": f"{settings.batch_size} rows, {recipe.note}",
    }


if __name__ == "__main__":
    harness.main(Settings, measure)

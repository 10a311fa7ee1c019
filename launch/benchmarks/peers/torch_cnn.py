"""Throughput of the audio CNN in PyTorch, from stored uint8 spectrograms."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from launch.benchmarks.peers import harness
from launch.benchmarks.peers.harness import CUDA, DEVICE, Tensors
from launch.benchmarks.stopwatch import Result

_CHANNELS = (128, 256, 256, 512, 512)
_KERNEL = 4
_POOLS = (4, 2, 2, 2)
_DENSE = 2048
_WIDTH = 400


@dataclass(frozen=True)
class Settings:
    clips: str
    mode: Literal["train", "predict"] = "train"
    dtype: Literal["float32", "bfloat16"] = "float32"
    dilated: bool = False
    compile: bool = False
    batch_size: int = 32
    seconds: float = 10


class CNN(nn.Module):
    """1-D convolutions written as 2-D ones of height 1.

    Only those have a channels-last layout, which is the faster one and how clips are stored.
    """

    def __init__(self, dilated: bool) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for layer, rate in enumerate((1, 1, 2, 4) if dilated else (1, 1, 1, 1)):
            inputs, outputs = _CHANNELS[layer : layer + 2]
            self.convolutions.append(nn.Conv2d(inputs, outputs, (1, _KERNEL), dilation=(1, rate)))
            # ReLU commutes with max pooling, and has less to do after it.
            self.convolutions.extend([nn.MaxPool2d((1, _POOLS[layer])), nn.ReLU(inplace=True)])
        self.dense = nn.Sequential(
            nn.Linear(3 * _CHANNELS[-1], _DENSE),
            nn.ReLU(inplace=True),
            nn.Linear(_DENSE, _DENSE),
            nn.ReLU(inplace=True),
            nn.Linear(_DENSE, _WIDTH),
        )

    def forward(self, clips: Tensor) -> Tensor:
        x = self.convolutions(clips[:, None].permute(0, 3, 1, 2))
        x = x.permute(0, 2, 3, 1).flatten(1, 2)  # [clips, frames, channels]
        pooled = [x.mean(1), x.amax(1), (x.square().mean(1) + 1e-6).sqrt()]
        return self.dense(torch.cat(pooled, dim=1))


def measure(settings: Settings) -> Result:
    codes = np.load(settings.clips, mmap_mode="r")
    dtype, training = getattr(torch, settings.dtype), settings.mode == "train"
    model = CNN(settings.dilated).to(DEVICE, memory_format=torch.channels_last)
    if not training:
        model.to(dtype)  # once, where autocast would convert the weights at every step
    adam = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    targets = functional.normalize(torch.randn(len(codes), _WIDTH, device=DEVICE))

    def make_batch(rng: np.random.Generator) -> Tensors:
        ids = rng.integers(len(codes), size=settings.batch_size)
        # Straight into the memory that the device copies from.
        chosen = torch.empty((len(ids), *codes.shape[1:]), dtype=torch.uint8, pin_memory=CUDA)
        codes.take(ids, 0, chosen.numpy(), "clip")
        return {"ids": torch.from_numpy(ids), "codes": chosen}

    def predicted(codes: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            return model(codes.to(dtype).mul_(1 / 64).sub_(2))

    forward = torch.compile(predicted, dynamic=False) if settings.compile else predicted

    def train(batch: Tensors) -> None:
        functional.mse_loss(forward(batch["codes"]).float(), targets[batch["ids"]]).backward()
        adam.step()
        adam.zero_grad()

    @torch.inference_mode()
    def predict(batch: Tensors) -> None:
        forward(batch["codes"]).to("cpu", non_blocking=True)

    stopwatch = harness.stopwatch(settings.seconds)
    for batch in harness.threaded_batches(make_batch):
        (train if training else predict)(batch)
        stopwatch.count(settings.batch_size)
        if stopwatch.done:
            break
    millions = sum(parameter.numel() for parameter in model.parameters()) / 1e6
    return stopwatch.result() | {
        "note": f"{settings.batch_size} clips, {millions:.1f}M parameters, {settings.dtype}"
    }


if __name__ == "__main__":
    harness.main(Settings, measure)

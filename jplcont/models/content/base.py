"""The first layers of a content encoder, which are all that differs from one to another."""

from typing import ClassVar, Literal

import flax.linen as nn

HE = nn.initializers.variance_scaling(2.0, "fan_in", "uniform")


class FrontEnd(nn.Module):
    """Called with a batch of inputs and their real frames, it gives [tracks, any size].

    A "mel" input is uint8 [tracks, frames, 128], and a "vector" is [tracks, features].
    """

    input: ClassVar[Literal["mel", "vector"]]
    precision: str = "float32"

    def least_frames(self) -> int:
        """Shorter clips are padded to this."""
        return 1

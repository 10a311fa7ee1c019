"""GRU4Rec (Hidasi et al., 2016) as a model of your own: registered, trained, scored and loaded.

    python examples/gru4rec.py [PLAYLISTS [WORKDIR]]

Without PLAYLISTS it learns from generated ones. Importing this file only registers the model.
"""

import sys

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import jplcont


class GRU4Rec(jplcont.SequenceModel):
    objective = "next"

    @nn.compact
    def __call__(
        self,
        vectors: Array,
        positions: Array,
        slots: Array | None = None,
        seed: Array | None = None,
    ) -> Array:
        def step(cell: nn.GRUCell, state: Array, slot: tuple[Array, Array]) -> tuple[Array, Array]:
            vector, position = slot
            # A row holds several playlists, so the state starts again with each.
            return cell(jnp.where(position[:, None] == 0, 0, state), vector)

        width, rate = self.config.width, self.config.dropout
        x = jplcont.Dropout(rate)(vectors * width**0.5, seed)
        scan = nn.scan(
            step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        _, states = scan(nn.GRUCell(width), jnp.zeros_like(x[:, 0]), (x, positions))
        return nn.LayerNorm()(jplcont.at_slots(states, slots))


jplcont.register_model("gru4rec", GRU4Rec)


def main(playlists: str | None = None, workdir: str = "runs/gru4rec") -> None:
    generated = [[f"track{(first + 3 * n) % 200}" for n in range(12)] for first in range(200)]
    if not playlists:
        print("These playlists are generated from one rule, so a perfect score is easy.")
    settings = {"model.kind": "gru4rec", "train.steps": None if playlists else 100}
    trained = jplcont.fit(playlists or generated, workdir, settings=settings)
    for system, scores in trained.results["systems"].items():
        print(f"{system}: NDCG@10 {scores['ndcg@10']:.4f}")

    model = jplcont.Recommender.load(workdir, rerank=False)
    seed = jplcont.Evaluator.load(workdir).train[0][:1]
    print(f"After {seed[0]}:", *(track.track_id for track in model.recommend(seed, k=5)))


if __name__ == "__main__":
    main(*sys.argv[1:])

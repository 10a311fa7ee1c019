"""Whether a piece added from its MP3 alone reaches playlists of its own soundtrack.

    python -m launch.benchmarks.soundtrack_additions CORPUS OUT [flags of `train`]

CORPUS is from `soundtrack_corpus`. Every seventh piece is left out of the playlists, the track
table and the audio folder. Its clips are added after training, with no details.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from jplcont import Recommender, read_playlists
from jplcont.cli.main import main as launch


def main(corpus: Path, out: Path, flags: list[str]) -> None:
    tracks = pl.read_csv(corpus / "tracks.csv")
    soundtrack = dict(tracks.select("track_id", "artist").rows())
    left_out = tracks["album"].rank("dense") % 7 == 0
    new = {one: corpus / "audio" / f"{one}.mp3" for one in tracks.filter(left_out)["track_id"]}
    (out / "audio").mkdir(parents=True)
    for one in soundtrack.keys() - new.keys():
        (out / "audio" / f"{one}.mp3").symlink_to((corpus / "audio" / f"{one}.mp3").absolute())
    tracks.filter(~left_out).write_csv(out / "tracks.csv")
    lists = read_playlists(corpus / "playlists.txt").to_lists()
    lists = list(filter(None, ([one for one in each if one not in new] for each in lists)))
    (out / "playlists.txt").write_text("\n".join(map(" ".join, lists)))

    names = {"playlists": "playlists.txt", "tracks": "tracks.csv", "audio": "audio", "workdir": "w"}
    paths = [f"--{flag}={out / name}" for flag, name in names.items()]
    if status := launch(["train", *paths, "--split.group_by=album", *flags]):
        sys.exit(status)
    model = Recommender.load(out / "w")
    model.add_tracks(new)

    homes = [Counter(map(soundtrack.__getitem__, one)).most_common(1)[0][0] for one in lists]
    own = np.equal.outer(homes, [soundtrack[one] for one in new])  # [playlists, new clips]
    print(
        f"{len(new)} clips added; by chance {own.mean():.1%} of listings are in their soundtrack."
    )
    for k in 10, 50:
        answers = model.recommend_batch([one[:5] for one in lists], k)
        listed = np.array(
            [np.isin(list(new), [track.track_id for track in one]) for one in answers]
        )
        print(f"Top {k}: {listed.sum():,} listings, {own[listed].mean():.1%} in their soundtrack.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

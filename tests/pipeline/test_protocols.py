"""What each protocol holds out, through whole commands."""

import json
import shutil

import numpy as np
import pytest

from jplcont import read_playlists
from jplcont.cli.display import as_text
from jplcont.config.settings import SplitConfig
from jplcont.data.splits import Partition, content_partitions
from jplcont.eval.statistics import compared
from tests.support import launch, run_flags, stage_folders


def artefacts(workdir, protocol):
    """Every array and catalogue of the scored fit and of the stages before it."""
    found = {}
    for slot, folder in stage_folders(workdir).items():
        for path in folder.iterdir() if slot == "scored" or slot.startswith(protocol) else ():
            if path.suffix == ".npz":
                found |= {(slot, path.name, k): v.tobytes() for k, v in np.load(path).items()}
            elif path.suffix not in (".json", ".digest"):
                found[slot, path.name, ""] = path.read_bytes()
    return found


@pytest.mark.parametrize("protocol", ["leave_one_out", "cold"])
@pytest.mark.usefixtures("one_device")
def test_other_test_targets_leave_the_scored_fit_unchanged(corpus, tmp_path, protocol):
    lists, rng = read_playlists(corpus / "playlists.txt").to_lists(), np.random.default_rng(0)
    tracks = np.load(corpus / "features.npz")["track_ids"].tolist()
    partitions = content_partitions(tracks, SplitConfig(), 0)
    cold = [
        one
        for one, partition in zip(tracks, partitions, strict=True)
        if partition == Partition.TEST
    ]
    warm = [*sorted(set(tracks) - set(cold)), *(f"new{n}" for n in range(50))]
    for one in lists:
        if protocol == "leave_one_out":
            one[-1] = rng.choice(warm + cold)
            continue
        cut = max((place for place, track in enumerate(one) if track in cold), default=0)
        tested = sum(track not in cold for track in one[:cut]) >= 3
        if tested:
            one[cut] = rng.choice(cold)
        one[max(p for p in range(cut if tested else len(one)) if one[p] not in cold)] = rng.choice(
            warm
        )
    (tmp_path / "changed.txt").write_text("\n".join(map(" ".join, lists)))

    found, flags = [], [*run_flags(corpus, 30), f"--split.protocol={protocol}"]
    for name, path in ("same", corpus / "playlists.txt"), ("changed", tmp_path / "changed.txt"):
        launch("train", tmp_path / name, *flags, f"--playlists={path}")
        found.append(artefacts(tmp_path / name, protocol))
    assert found[0].keys() == found[1].keys()
    fitted = {("scored", "params.npz", key) for key in ("ranker/out", "placement/offsets")}
    assert (
        fitted | {("scored", name, "") for name in ("table.npy", "catalog.parquet")}
        < found[0].keys()
    )
    # What differs is the targets themselves, and references to the user's catalogue.
    differing = {
        key or name
        for (slot, name, key), one in found[0].items()
        if one != found[1][slot, name, key]
    }
    assert "test_targets" in differing
    assert differing <= {"test_targets", "apart.values.npy", "vocabulary", "tracks"}


def test_under_cold_content_finds_tracks_that_no_fit_has_seen(corpus, tmp_path):
    result = launch("run", tmp_path, *run_flags(corpus), "--split.protocol=cold")
    among, warm, alone = (
        {name: metrics["ndcg@10"] for name, metrics in view["systems"].items()}
        for view in result["views"].values()
    )
    system = result["system"]
    assert among[system] > 2 * among["shuffled features"] and among["sequential rules"] == 0
    assert result["metrics"]["ndcg@10"] > 0.1
    assert 0.95 * alone[system] < warm[system] < alone[system]
    assert "cold (cold targets among cold tracks)" in as_text(result)


@pytest.mark.usefixtures("one_device")
def test_table_puts_protocols_and_seeds_side_by_side(corpus, tmp_path):
    flags = *run_flags(corpus, 3), "--eval.queries=60", "--cnn.epochs=1"
    result = launch("table", tmp_path, *flags, "--eval.protocols=paper,cold", "--report.enabled")
    paper, cold = result["protocols"].values()
    assert result["systems"] == paper["systems"] and paper["baseline"] == "sasrec, scratch"
    found = {name for name, metrics in cold["systems"].items() if metrics["hr@100"] and "," in name}
    assert found == {"sasrec, word2vec + features", "bert4rec, word2vec + features"}
    bands = paper["statistics"]["popularity"]["by_popularity"].values()
    assert sum(band["queries"] for band in bands) == paper["queries"] == 60
    assert "bert4rec, word2vec + features" in (tmp_path / "report" / "tables.csv").read_text()

    both = launch("table", tmp_path, *flags, "--eval.protocols=paper", "--eval.seeds=2")
    by_seed = both["statistics"]["bert4rec, word2vec"]["by_seed"]["ndcg@100"]
    assert by_seed[1] != by_seed[0] == paper["systems"]["bert4rec, word2vec"]["ndcg@100"]
    assert np.mean(by_seed) == pytest.approx(both["systems"]["bert4rec, word2vec"]["ndcg@100"])


def test_challenge_scores_the_groups_that_the_data_allows(titled, tmp_path, monkeypatch):
    workdir = shutil.copytree(titled, tmp_path / "copy")
    resampled = []

    def noting(systems, baseline, playlists):
        resampled.append(playlists)
        return compared(systems, baseline, playlists)

    monkeypatch.setattr("jplcont.eval.scores.compared", noting)
    result = launch("evaluate", workdir)
    pooled = resampled[-1]
    assert len(pooled) == result["challenge"]["all groups"]["queries"] > len(set(pooled)) == 30
    groups, system = result["challenge"], result["system"]
    assert [name for name, one in groups.items() if "skipped" in one] == [
        "title + first 100",
        "title + 100 random",
    ]
    assert len(groups) == 11 and result["queries"] == groups["first 5"]["queries"] == 30
    by_title = groups["title only"]["systems"]
    assert by_title[system]["ndcg"] > 1.2 * by_title["popularity"]["ndcg"]
    assert result["metrics"]["clicks"] == groups["all groups"]["systems"][system]["clicks"]
    assert "Skipped title + first 100: no held-out playlist has more than 100" in as_text(result)
    assert json.loads((workdir / "results.json").read_text()) == result

"""Report contents in the shapes that the experiments give."""

import numpy as np

from jplcont.eval.metrics import per_query
from jplcont.report.contents import Contents, TrackMap

AWKWARD = r"=<script>x</script> $\bad$ | *a* _b_ [c](d) & 5% #1 {~^"
ARTISTS = ["宇多田ヒカル", "فيروز", "A$AP & Ty Dolla $ign", "<script>x</script>", "a\x00\ud800b"]


def summarise(ranks):
    return {name: float(values.mean()) for name, values in per_query(ranks).items()}


def contents(**given):
    nothing = {"run": None, "table": {}, "curves": [], "track_map": None, "width_maps": []}
    nothing |= {"norms": [], "examples": [], "generated": False}
    inputs = {"playlists": 11_034, "entries": 412_345, "tracks": 48_211}
    return Contents(**{"inputs": inputs, **nothing, **given})


def old_scores(protocol, hit_rates):
    """As the first release stored them. A system hits that share of 200 targets, at ranks 1-20."""
    ranks = np.arange(200) % 20 + 1.0
    systems = {
        name: summarise(np.where(np.arange(200) < 200 * share, ranks, np.inf))
        for name, share in hit_rates.items()
    }
    counts = {"queries": 200, "test_playlists": 5000, "candidates": 4321, "unreachable": 25}
    return {"protocol": protocol, **counts, "systems": systems}


def scores(protocol, hit_rates):
    """With statistics. The last system is the baseline."""
    result = old_scores(protocol, hit_rates)
    return result | {"seeds": [3, 4], **with_statistics(result["systems"], breakdowns=True)}


def with_statistics(systems, breakdowns=False):
    baseline = list(systems)[-1]
    statistics = {}
    for name, metrics in systems.items():
        found = statistics[name] = {
            "intervals": {m: [0.9 * v, 1.1 * v] for m, v in metrics.items()}
        }
        if name != baseline:
            differences = {m: v - systems[baseline][m] for m, v in metrics.items()}
            found["against_baseline"] = {
                m: {"difference": d, "interval": [d - 0.01, d + 0.01], "p": 0.0004}
                for m, d in differences.items()
            }
        if breakdowns:
            found["coverage@10"] = 0.375
            found["by_seed"] = {m: [0.5 * v, 1.5 * v] for m, v in metrics.items()}
            found["by_popularity"] = {
                "1-4 plays": {"queries": 70, "ndcg@10": 0.0123, "hr@10": 0.0234},
                "5-19 plays": {"queries": 0, "ndcg@10": float("nan"), "hr@10": None},
            }
    return {"systems": systems, "baseline": baseline, "statistics": statistics}


def challenge_group(clicks):
    systems = {n: {"r_precision": 1 / c, "ndcg": 2 / c, "clicks": c} for n, c in clicks.items()}
    return {"queries": 90, **with_statistics(systems)}


def track_map(count, artists=ARTISTS, width=8, audio_share=0.6):
    """Each artist's tracks lie close together."""
    random = np.random.default_rng(0)
    by = np.arange(count) % len(artists)
    vectors = random.normal(size=(len(artists), width))[by] + random.normal(0, 0.1, (count, width))
    has_content = np.arange(count) < audio_share * count
    return TrackMap(
        f"Word2Vec, width {width}", 9000, vectors, [artists[n] for n in by], has_content
    )

"""What is compared with what. docs/performance.md says what differs between the sides."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from jplcont.config.presets import configured
from jplcont.config.settings import PLAIN
from jplcont.data.audio.store import CLIP_FRAMES
from jplcont.data.splits import Split
from jplcont.pipeline.sizing import sized
from jplcont.system.hardware import Hardware
from launch.benchmarks.bench import Bench, Comparison, Data, side_by_side
from launch.benchmarks.model_size import ModelSize
from launch.benchmarks.synthetic import MPD_TRACKS

Benchmark = Callable[[Bench], Iterator[Comparison]]

_PAPER_SIZE = PLAIN | {"model.width": 400, "train.negatives": 3000, "model.dropout": 0.1}
_WHOLE_CLIPS = PLAIN | {"model.width": 400, "cnn.crop_frames": CLIP_FRAMES}
_ESASREC_ON_RADIO = 0.0264
_CPU = Hardware(accelerated=False, devices=1, native_bfloat16=False)
_GPU_ROWS, _GPU_CLIPS = 1024, 256
_GPU_PATIENCE = 150  # seconds


def sequence(bench: Bench) -> Iterator[Comparison]:
    data = bench.generated(200_000)
    for kind in "sasrec", "bert4rec":
        settings, shared = _PAPER_SIZE | {"model.kind": kind}, data.for_peer | {"kind": kind}
        ours = bench.ours("sequence", split=data.folder, settings=settings, seconds=bench.seconds)
        commands = {
            "ours": ours,
            "matmul": bench.ours("matmul", seconds=bench.seconds),
            "tuned PyTorch": bench.peer("torch_sequence", **shared, recipe="tuned", batch_size=64),
            "plain PyTorch": bench.peer("torch_sequence", **shared, recipe="plain"),
        }
        systems, work = side_by_side(commands), f"{kind} training, width 400, 200,000 tracks"
        arithmetic = {"ours": systems["ours"].get("arithmetic", {})}
        arithmetic["float32 matmul"] = systems.pop("matmul")
        yield Comparison(work, "targets/s", systems)
        yield Comparison(f"{kind} training, arithmetic", "GFLOP/s", arithmetic)
        # Apart, because it needs most of the memory.
        rectools = bench.peer("rectools_peer", **shared, task="train", width=400)
        yield Comparison(work, "targets/s", side_by_side({"ours": ours, "RecTools": rectools}))


def table_size(bench: Bench) -> Iterator[Comparison]:
    systems = side_by_side(
        {
            f"{tracks:,} tracks": bench.ours(
                "sequence",
                split=bench.generated(tracks).folder,
                settings=_PAPER_SIZE,
                seconds=bench.seconds,
            )
            for tracks in (50_000, MPD_TRACKS)
        }
    )
    yield Comparison("sasrec training, width 400, by table size", "targets/s", systems)


def time_to_quality(bench: Bench) -> Iterator[Comparison]:
    data, goal, longest = bench.real, _ESASREC_ON_RADIO, 1200
    held_out = {"histories": f"{data.folder}/histories", "targets": f"{data.folder}/targets.npy"}
    peer = data.for_peer | held_out | {"width": 64, "ndcg": goal, "seconds": longest}
    systems = side_by_side(
        {
            "ours": bench.ours("quality", split=data.folder, goal=goal, seconds=longest),
            "RecTools": bench.peer("rectools_peer", task="quality", **peer),
        }
    )
    yield Comparison(f"Training to NDCG@10 {goal} on {data.name}", "s", systems, "seconds")


def skip_gram(bench: Bench) -> Iterator[Comparison]:
    data, settings = bench.real, {"model.width": 400, "word2vec.epochs": 5}
    systems = side_by_side(
        {
            name: bench.ours(
                "word2vec", split=data.folder, settings=settings | {"word2vec.trainer": how}
            )
            for name, how in (("ours", "jax"), ("gensim", "gensim"))
        }
    )
    yield Comparison(f"Skip-gram, width 400, window 5, on {data.name}", "tokens/s", systems)


def cnn(bench: Bench) -> Iterator[Comparison]:
    store, clips = bench.spectrograms(512)
    ours = {"split": bench.generated(20_000).folder, "store": store, "seconds": bench.seconds}
    peer = partial(bench.peer, "torch_cnn", clips=clips, dtype="bfloat16")
    for mode in "train", "predict":
        systems = side_by_side(
            {
                "ours": bench.ours("cnn", **ours, mode=mode, settings=_WHOLE_CLIPS),
                "PyTorch float32": peer(mode=mode, dtype="float32"),
                "PyTorch bfloat16": peer(mode=mode),
                "PyTorch bfloat16, compiled": peer(mode=mode, compile=True),
            }
        )
        yield Comparison(f"CNN on 30 s clips: {mode}", "clips/s", systems)


def feeding(bench: Bench) -> Iterator[Comparison]:
    data, (store, _) = bench.generated(MPD_TRACKS), bench.spectrograms(4096)
    ours = partial(bench.ours, "feeding", split=data.folder, store=store, seconds=bench.seconds)
    fits = "sasrec", "sasrec with content", "skip-gram", "cnn"
    commands = {fit: ours(fit=fit, settings={}) for fit in fits}
    commands["cnn on whole clips"] = ours(fit="cnn", settings=_WHOLE_CLIPS)
    yield Comparison("Making batches, one core", "a second", side_by_side(commands), rivals=False)


def log_mel(bench: Bench) -> Iterator[Comparison]:
    from launch.benchmarks.mel_extraction import measure

    systems = {name: {"rate": rate} for name, rate in measure(bench.scratch, bench.clips).items()}
    yield Comparison("MP3 to stored log-mel, one core", "clips/s", systems)


def mpd_json(bench: Bench) -> Iterator[Comparison]:
    from launch.benchmarks.mpd_reading import measure

    systems = {name: {"rate": rate} for name, rate in measure(bench.scratch).items()}
    yield Comparison("Reading MPD JSON, one core", "entries/s", systems)


def _default_size(data: Data) -> ModelSize:
    """What `train` chooses for these playlists on a CPU."""
    entries = len(Split.load(Path(data.folder)).train.values)
    return ModelSize.of(sized(configured("default", {}), entries, _CPU).model)


def recommend(bench: Bench) -> Iterator[Comparison]:
    data = bench.real
    size = _default_size(data)._asdict()
    ours = {"split": data.folder, "size": size, "k": 100, "seconds": bench.seconds}
    peer = data.for_peer | size
    systems = side_by_side(
        {
            "ours, reranked": bench.ours("recommend", **ours, rerank=True),
            "ours, the sequence model": bench.ours("recommend", **ours, rerank=False),
            "RecTools": bench.peer("rectools_peer", task="recommend", **peer),
            # Put together by hand, they are faster than the call that it documents.
            "RecTools' parts": bench.peer("rectools_peer", task="rank", **peer),
        }
    )
    yield Comparison(f"Top 100 for all playlists of {data.name}", "playlists/s", systems)
    yield Comparison(f"Top 100 for one playlist of {data.name}", "ms", systems, "latency_ms")


def mpd_slices(bench: Bench) -> Iterator[Comparison]:
    from launch.benchmarks.mpd_size import reading

    yield Comparison("Generated JSON of MPD's size", "s", reading(bench.scratch), "seconds")


def mpd_size(bench: Bench) -> Iterator[Comparison]:
    from launch.benchmarks.mpd_size import training

    yield Comparison("Generated data of MPD's size", "s", training(bench.scratch), "seconds", False)


def interfaces(bench: Bench) -> Iterator[Comparison]:
    from launch.benchmarks.interfaces import demo_inputs, generated_inputs, measure

    corpora = {"demo": demo_inputs(bench.scratch / "demo")}
    if bench.playlists:  # with the radio set's other files beside it
        beside = {"tracks": "tracks.csv", "features": "tags.npz"}
        corpora["radio"] = {"playlists": bench.playlists}
        corpora["radio"] |= {flag: bench.playlists.with_name(name) for flag, name in beside.items()}
    corpora["generated"] = generated_inputs(bench.scratch / "generated", 214_000, 750_000)
    for name, inputs in corpora.items():
        yield Comparison(name, "s", measure(bench.scratch / name, inputs), "seconds", False)


def metrics(bench: Bench) -> Iterator[Comparison]:
    """Not a race: the same lists, from sequential rules, scored by us and by RecTools."""
    from jplcont.eval.metrics import CUTOFFS, listed_ranks, per_query
    from jplcont.retrieval.baselines import counting_scorers
    from jplcont.retrieval.inverted_index import InvertedIndex

    split, path = Split.load(Path(bench.real.folder)), bench.scratch / "lists.npz"
    rules = counting_scorers(InvertedIndex(split.train, len(split.vocabulary)))["sequential rules"]
    queries = split.test(None, 0)
    lists, scores = rules.top(queries.histories, CUTOFFS[-1])
    np.savez(path, lists=lists, targets=queries.targets, cutoffs=CUTOFFS)
    ours = per_query(listed_ranks(lists, scores, queries.targets))
    theirs = side_by_side({"": bench.peer("rectools_metrics", path=str(path))})[""]
    if ours.keys() <= theirs.keys():
        gap = max(abs(float(values.mean()) - theirs[name]) for name, values in ours.items())
        note = (
            f"NDCG@10 {theirs['ndcg@10']:.4f}; the {len(ours)} metrics differ by at most {gap:.0e}"
        )
        theirs = {"note": note, "failed": gap > 1e-9}
    yield Comparison(f"Metrics on {bench.real.name}", "", {"RecTools": theirs})


def accelerator(bench: Bench) -> Iterator[Comparison]:
    data, (store, clips) = bench.generated(MPD_TRACKS), bench.spectrograms(4096)
    ours = partial(bench.ours, split=data.folder, seconds=bench.seconds)
    raced = partial(side_by_side, patience=_GPU_PATIENCE)

    peer = partial(bench.peer, "torch_sequence", **data.for_peer)
    commands = {
        "ours": ours("sequence", settings=_PAPER_SIZE),
        "ours, the default model": ours("sequence", settings={}, content=True),
        "tuned PyTorch": peer(recipe="tuned", batch_size=_GPU_ROWS),
        "plain PyTorch": peer(recipe="plain"),
    }
    yield Comparison("sasrec training, width 400, 2.26M tracks", "targets/s", raced(commands))

    encoder = partial(ours, "cnn", store=store, settings=_WHOLE_CLIPS)
    peer = partial(bench.peer, "torch_cnn", clips=clips, dtype="bfloat16", batch_size=_GPU_CLIPS)
    commands = {
        "ours": encoder(mode="train"),
        "ours, the step alone": encoder(mode="step"),
        "PyTorch bfloat16": peer(),
        "PyTorch bfloat16, compiled": peer(compile=True),
    }
    yield Comparison("CNN training on 30 s clips", "clips/s", raced(commands))
    commands = {"ours": ours("skip_gram", settings=_PAPER_SIZE)}
    yield Comparison("Skip-gram, width 400", "tokens/s", raced(commands))
    commands = {"ours": ours("ranking", settings=_PAPER_SIZE, k=500, queries=4096)}
    yield Comparison("Exact top 500 of 2.26M", "playlists/s", raced(commands))
    matmul = partial(bench.ours, "matmul", seconds=bench.seconds)
    commands = {precision: matmul(precision=precision) for precision in ("bfloat16", "float32")}
    yield Comparison("Large matrix products", "GFLOP/s", raced(commands), rivals=False)


ON_A_CPU: list[Benchmark] = [
    sequence, table_size, skip_gram, cnn, feeding, log_mel, mpd_json, recommend, time_to_quality,
    metrics, interfaces, mpd_slices, mpd_size,
]  # fmt: skip
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in [*ON_A_CPU, accelerator]}

"""Every command: what it is for, and what it takes. The parser and the help both read this."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Command:
    purpose: str
    example: str
    flags: tuple[str, ...] = ()  # those that have an effect on it; "cnn.*" is a whole section
    without: tuple[str, ...] = ()  # exceptions to `flags`
    arguments: str = ""  # as the usage line shows them; with none, it refuses any
    needs_workdir: bool = True
    details: str = ""  # only its own help shows these

    def uses(self, flag: str) -> bool:
        if flag == "json" or (flag == "workdir" and self.needs_workdir):
            return True
        listed = any(fnmatchcase(flag, pattern) for pattern in self.flags)
        return listed and not any(fnmatchcase(flag, pattern) for pattern in self.without)


# A stage does the earlier ones that it needs, and so has their flags too.
_INPUTS = ("playlists", "test", "tracks", "audio", "features", "columns.*")
_PREPARE = (*_INPUTS, "table.vectors", "spectrograms.workers")
_ONE_OFF_FIT = ("train.max_minutes", "train.profile")
_ANY_FIT = ("preset", "seed", "split.*", "train.precision", "cluster.*", *_ONE_OFF_FIT)
_WORD2VEC = (*_PREPARE, *_ANY_FIT, "word2vec.*", "model.width")
_CNN = (*_WORD2VEC, "cnn.*", "table.init", "eval.validation_queries")
_TRAIN = (*_CNN, "model.*", "table.*", "train.*", "rerank.*")
_RUN = (*_TRAIN, "eval.queries", "report.*")
_LISTS = ("k", "format", "out", "distinct")

COMMANDS = {
    "demo": Command(
        "Generate a small corpus with audio, and run everything on it.",
        details="The workdir is runs/demo unless one is given. The demo sets fewer --cnn.epochs "
        "and --train.epochs than the defaults below.",
        example="demo --workdir=runs/demo",
        flags=("workdir", "k", *_RUN),
        without=_INPUTS,
        needs_workdir=False,
    ),
    "run": Command(
        "From --playlists [--tracks] [--audio or --features] to a model and its scores.",
        example="run --workdir=runs/mine --playlists=mixes.csv --tracks=tracks.csv",
        flags=_RUN,
    ),
    "table": Command(
        "Compare SASRec and BERT4Rec from each kind of starting table; inputs as for run.",
        details="Its models are the published ones unless a flag is given, whatever the defaults "
        "below. It leaves the model of `run` alone.",
        example="table --workdir=runs/mine --playlists=mixes.csv --audio=Music --eval.seeds=3",
        flags=(*_RUN, "eval.protocols", "eval.seeds"),
        # Each cell sets these itself.
        without=(
            "model.kind",
            "table.init",
            "table.content_dropout",
            "cnn.dilated",
            "cnn.encoder",
            "train.served",
            "rerank.*",
        ),
    ),
    "recommend": Command(
        "Continue some tracks, each playlist of a file, or just a --title.",
        details='A TRACK is an id, a Spotify link or "artist - title". A FILE or folder of '
        "playlists may also be given as --playlists.",
        arguments="[TRACK ... | FILE]",
        example="recommend --workdir=runs/demo track0085 track0112 --per_artist=1",
        flags=(
            *_LISTS,
            "title",
            "allow",
            "block",
            "per_artist",
            "explain",
            "playlists",
            "columns.*",
            "rerank.enabled",
        ),
    ),
    "similar": Command(
        "List the tracks most like each one given.",
        details='A TRACK is an id, a Spotify link or "artist - title".',
        arguments="TRACK ...",
        example="similar --workdir=runs/demo track0085 --k=5",
        flags=_LISTS,
    ),
    "add": Command(
        "Add new tracks to the model, from audio files or --features.",
        details="Their details come from --tracks, or from the files' tags.",
        arguments="[FILE | FOLDER ...]",
        example="add --workdir=runs/mine new/salt.mp3",
        flags=("audio", "features", "tracks"),
    ),
    "export": Command(
        "Write the vectors and a self-contained model to --out.",
        details="By default that is WORKDIR/export. It fits Word2Vec if need be.",
        example="export --workdir=runs/mine --out=exported",
        flags=("out", *_ONE_OFF_FIT),
    ),
    "challenge": Command(
        "Answer a RecSys 2018 challenge_set.json with a submission in --out.",
        details="By default that is WORKDIR/submission.csv.gz. FILE may also be given as "
        "--playlists.",
        arguments="FILE",
        example="challenge --workdir=runs/mpd challenge_set.json --team=salt",
        flags=("out", "team", "email", "playlists", "rerank.enabled"),
    ),
    "report": Command(
        "Write the scores and figures as one HTML page, and as tables.",
        details="They go to WORKDIR/report. It fits Word2Vec for each of --report.widths.",
        example="report --workdir=runs/mine --report.widths=40,100",
        flags=("report.widths", "eval.queries", "cluster.*", *_ONE_OFF_FIT),
    ),
    "prepare": Command(
        "Read and check the inputs, and store them in the workdir.",
        details="It also takes the settings of later stages, and remembers them for those.",
        example="prepare --workdir=runs/mine --playlists=mixes.csv --tracks=tracks.csv",
        flags=_PREPARE,
    ),
    "spectrograms": Command(
        "Turn the audio into log-mel spectrograms.",
        example="spectrograms --workdir=runs/mine --playlists=mixes.csv --audio=Music",
        flags=(*_INPUTS, "spectrograms.*"),
        without=("features", "test"),
    ),
    "word2vec": Command(
        "Learn track vectors from the playlists.",
        example="word2vec --workdir=runs/mine --playlists=mixes.csv --model.width=100",
        flags=_WORD2VEC,
    ),
    "cnn": Command(
        "Learn to predict the track vectors from audio or features.",
        example="cnn --workdir=runs/mine --playlists=mixes.csv --audio=Music",
        flags=_CNN,
    ),
    "train": Command(
        "Train the recommender.",
        example="train --workdir=runs/mine --playlists=mixes.csv --train.max_minutes=10",
        flags=_TRAIN,
    ),
    "evaluate": Command(
        "Score the trained recommender on the held-out tracks.",
        details="To score a system of your own, write the training lists and the queries to the "
        "folder --out, and give its answers as --lists. --out also gets a row for each query.",
        example="evaluate --workdir=runs/mine --eval.queries=10000",
        flags=("lists", "out", "eval.queries", "cluster.*"),
    ),
    "compare": Command(
        "Put several runs in one table, with the settings that differ.",
        details="Differences are paired where two runs were tested on the same queries.",
        arguments="WORKDIR WORKDIR ...",
        example="compare runs/mine runs/hstu",
        needs_workdir=False,
    ),
    "prune": Command(
        "Delete the fits that were set aside, to free their room.",
        example="prune --workdir=runs/mine",
    ),
}


def commands_using(flag: str) -> list[str]:
    return [name for name, command in COMMANDS.items() if command.uses(flag)]


LISTING = commands_using("format")  # their result is lists of tracks

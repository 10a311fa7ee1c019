"""Flags, and the mistakes that users make."""

import re
import shlex
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest

from jplcont import InputError, Recommender
from jplcont.cli.command_table import COMMANDS, Command
from jplcont.cli.flags import defined, parse
from jplcont.cli.main import main
from jplcont.config.settings import Config, flattened
from jplcont.system.workdir import Workdir
from tests.support import snapshot


def printed_and_imported(*arguments):
    script = "import sys; from jplcont.cli.main import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments]
    return set(subprocess.check_output(command, text=True).split())


def test_the_full_help_lists_everything_without_importing_jax():
    words = printed_and_imported("--helpfull")
    assert {*COMMANDS, *(f"--{name}" for name in flattened(Config()))} <= words
    assert not {"jax", "numpy"} & words


@pytest.mark.parametrize("arguments", ["--help", "train --help"])
def test_no_other_help_imports_jax(arguments):
    assert not {"jax", "numpy"} & printed_and_imported(*arguments.split())


@pytest.fixture
def page(capsys):
    def printed(arguments):
        assert main(arguments.split()) == 0
        return capsys.readouterr().out

    return printed


def flags_on(page):
    return set(re.findall(r"^  --(\S+)", page, re.MULTILINE))


@pytest.mark.parametrize("arguments", ["", "--help", "-h", "trian --help", "--workdir run --help"])
def test_plain_help_is_a_short_page_of_commands(page, arguments):
    text = page(arguments)
    assert set(COMMANDS) <= set(text.split()) and not flags_on(text)
    assert "COMMAND --help" in text and "--helpfull" in text
    assert len(text.splitlines()) < len(COMMANDS) + 10


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_an_example_that_parses_and_uses_its_own_flags(page, name):
    text = page(f"{name} --help")
    assert text.startswith(COMMANDS[name].purpose)
    assert f"usage: python -m jplcont.launch {name} " in text
    [example] = re.findall(r"^  python -m jplcont.launch (.*)", text, re.MULTILINE)
    assert parse(shlex.split(example)).command == name
    assert set(re.findall(r"--([\w.]+)", example)) <= flags_on(text)


def test_a_commands_help_is_asked_for_in_several_ways(page):
    ways = "similar -h", "--help similar", "--workdir run similar train --mistyped --help"
    assert set(map(page, ways)) == {page("similar --help")}


def test_every_flag_is_listed_by_some_command(page):
    listed = set().union(*(flags_on(page(f"{name} --help")) for name in COMMANDS))
    assert listed == {*defined(), "flagfile"} == flags_on(page("--helpfull"))


def test_the_table_of_commands_names_only_real_flags():
    names = list(defined())
    for command in COMMANDS.values():
        for pattern in *command.flags, *command.without:
            assert any(fnmatchcase(name, pattern) for name in names), pattern


def test_the_help_of_recommend_has_no_training_flag(page):
    text = page("recommend --help")
    settings = flags_on(text) & flattened(Config()).keys()
    columns = {"columns.playlist", "columns.track", "columns.order"}
    assert settings == {"playlists", "rerank.enabled", *columns}
    assert {"workdir", "k", "title"} <= flags_on(text) and not {"preset", "team"} & flags_on(text)
    assert "--norerank.enabled" in text


def test_a_long_help_has_headings_choices_and_defaults(page):
    text = page("word2vec --help")
    assert {"seed", "model.width", "split.protocol", "word2vec.window"} <= flags_on(text)
    assert not {"model.blocks", "cnn.epochs", "train.steps"} & flags_on(text)
    assert re.search(r"\nWord2Vec:\n  --word2vec.trainer +<jax\|gensim>.*\[jax\]", text)
    assert re.search(r"--seed .*\[0\]", text) and re.search(r"--model.width .*\[auto\]", text)


def test_a_new_command_is_one_entry(page, monkeypatch):
    entry = Command("Weigh.", "weigh a b", ("out",), arguments="WORKDIR ...", needs_workdir=False)
    monkeypatch.setitem(COMMANDS, "weigh", entry)
    request = parse(["weigh", "a", "b", "--out=c"])
    assert (request.words, request.workdir, request.options.out) == (["a", "b"], None, "c")
    assert flags_on(page("weigh --help")) == {"out", "json", "flagfile"}
    with pytest.raises(InputError, match="--title is for recommend, not for weigh"):
        parse(["weigh", "--title=x"])


def test_a_flag_file_is_read_and_later_flags_win(tmp_path):
    (tmp_path / "flags").write_text("# sizes\n--model.width=32\n--seed=1\n--table.frozen\n")
    request = parse(["train", "--workdir", "w", f"--flagfile={tmp_path / 'flags'}", "--seed=0"])
    assert request.overrides == {"model.width": 32, "seed": 0, "table.frozen": True}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.txt").write_text("a b c d e\nb c d a\n")
    (tmp_path / "short.txt").write_text("a b c\nd\n")
    (tmp_path / "broken.json").write_text('{"playlists": [')
    (tmp_path / "others.csv").write_text("track_id,title\nx,Salt\n")
    (tmp_path / "music").mkdir()
    (tmp_path / "music" / "other.mp3").touch()
    np.savez(tmp_path / "wide.npz", track_ids=list("abcde"), vectors=np.eye(5))


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("run --playlists=gone.txt", "gone.txt: no such file"),
        ("run --playlists=broken.json", "broken.json: is not valid JSON"),
        ("run --playlists=short.txt", "no playlist is usable"),
        ("run --playlists=good.txt --audio=music", "no audio file matches a track"),
        ("run --playlists=good.txt --tracks=others.csv", "no id matches"),
        ("run --playlists=good.txt --table.vectors=wide.npz --model.width=8", "have width 5"),
        ("run --playlists=good.txt --model.widht=8", "Did you mean: model.width"),
        ("run --playlists=good.txt --model.width=wide", "--model.width=wide"),
        ("run --playlists=good.txt --model.kind=gru", "hstu, sasrec"),
        ("run --playlists=good.txt --train.negatives=0", "--train.negatives=0"),
        ("run --playlists=good.txt --train.max_minutes=nan", "--train.max_minutes=nan"),
        ("run --playlists=good.txt --model.width=9 --model.heads=2", "not a multiple"),
        ("run --playlists=s3://bucket/good.txt", "mount the bucket"),
        ("export --out=gs://bucket/model", "mount the bucket"),
        ("run --playlists=good.txt --table.init=cnn", "needs --audio"),
        ("run --playlists=good.txt --features=wide.npz --audio=music", "not both"),
        ("run --playlists=good.txt --features=wide.npz --split.group_by=album", "no track has one"),
        ("run --playlists=good.txt --cluster.processes=2", "go together"),
        ("run --playlists=.", "is inside --playlists"),
        ("run --playlists=good.txt --split.protocol=cold", "needs --audio"),
        ("run --playlists=good.txt --table.groups --train.loss=exact", "--table.groups goes with"),
        ("run --playlists=good.txt --report.widths=40,wide", "--report.widths=40,wide"),
        ("run --playlists=good.txt --model.length=4096 --train.batch_size=999996", "GB of memory"),
        ("run --playlists=good.txt --out=elsewhere", "not for run"),
        ("table --playlists=good.txt --eval.protocols=leave_one_out,warm", "'warm' is none of"),
        ("recommend a --json --format=csv", "both need stdout"),
        ("run --flagfile=gone", "gone"),
        ("run --mistyped", "see run --help"),
        ("run good.txt", "unexpected argument"),
        ("trian", "did you mean train?"),
    ],
)
@pytest.mark.parametrize("used", [False, True])
def test_a_mistake_gets_one_message_and_changes_nothing(
    files, tmp_path, capsys, arguments, words, used
):
    if used:
        assert main(["prepare", "--workdir=work", "--playlists=good.txt"]) == 0
        capsys.readouterr()
    before = snapshot(tmp_path)
    assert main([*arguments.split(), "--workdir=work"]) == 2
    out, err = capsys.readouterr()
    assert not out and words in err and err.count("\n") == 1
    assert snapshot(tmp_path) == before and (tmp_path / "work").exists() == used


@pytest.mark.parametrize("command", ["recommend", "evaluate", "train", "report", "export"])
def test_a_later_stage_in_an_empty_workdir_says_what_to_do(tmp_path, capsys, command):
    assert main([command, f"--workdir={tmp_path}"]) == 2
    assert ("--playlists" if command == "train" else "`run`") in capsys.readouterr().err


@pytest.mark.parametrize("url", ["gs://bucket/run", "S3://bucket", "file:///runs/a", "gs:/bucket"])
def test_a_workdir_that_is_a_url_is_refused(files, tmp_path, capsys, url):
    before = sorted(tmp_path.iterdir())
    assert main(["prepare", f"--workdir={url}", "--playlists=good.txt"]) == 2
    assert "mount the bucket" in capsys.readouterr().err and sorted(tmp_path.iterdir()) == before
    with pytest.raises(InputError, match="mount the bucket"):
        Recommender.load(Path(url))


def test_a_tilde_is_the_home_folder(files, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert main(["prepare", "--workdir=~/run", "--playlists=good.txt"]) == 0
    assert (tmp_path / "home" / "run" / "workdir.json").exists() and not (tmp_path / "~").exists()


def test_a_workdir_that_is_busy_foreign_or_newer_is_refused(files, tmp_path, capsys):
    def refusal(command="prepare --playlists=good.txt"):
        assert main([*command.split(), "--workdir=work"]) == 2
        return capsys.readouterr().err

    (tmp_path / "work" / "stages").mkdir(parents=True)
    assert "not a jplcont workdir" in refusal()
    shutil.rmtree(tmp_path / "work")

    assert main(["prepare", "--workdir=work", "--playlists=good.txt"]) == 0
    assert "your own data" in refusal("demo")
    other = Workdir("work")
    other.claim()
    other.stage("corpus", "demo", lambda _: {})  # as if the demo had run there first
    other.close()
    assert "your own data" in refusal("demo")
    other.claim()
    assert "in use" in refusal()
    other.close()

    (tmp_path / "work" / "workdir.json").write_text('{"version": 99}')
    assert "newer jplcont" in refusal()


def test_a_stage_that_fails_leaves_its_predecessor(tmp_path):
    def failing(folder):
        (folder / "half").touch()
        raise OSError

    workdir = Workdir(tmp_path)
    workdir.claim()
    first = workdir.stage("model", "old", lambda _: {"n": 1})
    with pytest.raises(OSError):
        workdir.stage("model", "new", failing)
    assert Workdir(tmp_path).finished("model") == first
    second = workdir.stage("model", "new", lambda _: {"n": 2})
    assert list((tmp_path / "stages").iterdir()) == [second.folder]

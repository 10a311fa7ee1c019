"""Whole commands, on a tiny generated corpus."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from jplcont import Recommender, read_playlists
from jplcont.cli.display import as_text
from jplcont.cli.main import main
from jplcont.data.demo_corpus import write_demo_corpus
from jplcont.data.splits import Partition, Split
from jplcont.pipeline.cold_start import Predicted, with_test_rows
from jplcont.system.workdir import OWN_NAMES
from tests.support import (
    MODEL_ALONE,
    SMALL_FLAGS,
    ids,
    launch,
    random_lists,
    run_flags,
    stage_folders,
    write_lists,
)


def rebuilt(workdir, *command):
    before = stage_folders(workdir)
    launch(command[0], workdir, *command[1:])
    return {slot for slot, folder in stage_folders(workdir).items() if folder != before.get(slot)}


def test_run_beats_popularity_and_its_content_beats_shuffled_content(trained):
    workdir, result = trained
    assert (result["protocol"], result["queries"]) == ("leave_one_out", 600)
    assert result["metrics"] == result["systems"][result["system"]]
    assert {"sasrec", "sequential rules", "playlist-kNN", "artist mean"} <= result["systems"].keys()
    assert len(result["metrics"]) == 18
    assert result["metrics"]["ndcg@10"] > 2 * result["systems"]["popularity"]["ndcg@10"]
    content = result["fits"]["features"]
    assert content["cosine"] > content["shuffled_cosine"] + 0.3
    assert json.loads((workdir / "results.json").read_text()) == result
    assert json.loads((workdir / "config.json").read_text())["model.heads"] == 1
    assert "on all 600 playlists" in as_text(result)


def test_the_scores_are_those_of_the_lists_that_the_scored_fit_gives(trained, corpus):
    workdir, result = trained
    lists = read_playlists(corpus / "playlists.txt").to_lists()
    played = {track for one in lists for track in one[:-2]}
    seeds = [[track for track in one[:-1] if track in played] for one in lists]
    for rerank, system in (True, result["system"]), (False, "sasrec"):
        model = Recommender.load(stage_folders(workdir)["scored"], rerank=rerank)
        answers = model.recommend_batch(seeds, 1, allow=played)
        hits = [one[-1] in ids(answer) for one, answer in zip(lists, answers, strict=True)]
        assert np.mean(hits) == pytest.approx(result["systems"][system]["hr@1"], abs=0.002)


@pytest.mark.usefixtures("one_device")
def test_the_demo_runs_to_its_end_and_finds_all_done_the_second_time(tmp_path, monkeypatch):
    small = partial(write_demo_corpus, tracks=24, playlists=100, seconds=0.5)
    monkeypatch.setattr("jplcont.data.demo_corpus.write_demo_corpus", small)
    flags = *SMALL_FLAGS, "--cnn.epochs=1", "--train.steps=3", "--report.enabled"
    result = launch("demo", tmp_path, *flags)
    [answer] = result["continuations"]
    assert len(answer["recommendations"]) == 10 and not answer["unknown"]
    assert result["inputs"]["with_audio"] == 24 and result["fits"]["cnn"]["steps_run"] > 0
    assert "generated" in as_text(result) and "Study" in Path(result["report"]).read_text()
    again = launch("demo", tmp_path, *flags, "--noreport.enabled")
    assert again["continuations"] == [answer]
    assert not any(fit["steps_run"] for fit in again["fits"].values())


def test_only_what_a_change_affects_is_done_again(workdir, corpus):
    flags, scores = run_flags(corpus), {"scores.model", "scores.model.baselines"}
    assert rebuilt(workdir, "run", *flags) == set()
    assert rebuilt(workdir, "run", *flags, "--eval.queries=50") == {
        f"{one}.sample" for one in scores
    }
    assert rebuilt(workdir, "run", *run_flags(corpus, steps=160)) == {
        "scored",
        "model",
        "scores.model",
    }
    assert rebuilt(workdir, "cnn") == set()
    launch("prune", workdir)
    assert len(list((workdir / "stages").iterdir())) == len(stage_folders(workdir))


def test_the_report_shows_the_run_and_is_written_again_only_after_a_change(workdir, trained):
    page = Path(launch("report", workdir, "--report.widths=4")["report"])
    text = page.read_text()
    assert f"{trained[1]['metrics']['ndcg@10']:.4f}".lstrip("0") in text
    assert all(words in text for words in ("Word2Vec, width 16", "width 4", " Study "))
    assert {f"report/{path.name}" for path in page.parent.iterdir()} <= set(OWN_NAMES)
    assert "sequential rules" in page.with_name("tables.csv").read_text()
    assert rebuilt(workdir, "report", "--report.widths=4") == set()


def test_new_titles_reach_the_answers_without_training(workdir, corpus, trained, tmp_path):
    renamed = tmp_path / "tracks.csv"
    renamed.write_text((corpus / "tracks.csv").read_text().replace("Study", "\x1b[2JEtude"))
    result = launch("run", workdir, *run_flags(corpus), f"--tracks={renamed}")
    assert (
        result["fits"]["sasrec"]["seconds_per_step"]
        == trained[1]["fits"]["sasrec"]["seconds_per_step"]
    )
    text = as_text(launch("recommend", workdir))
    assert "Etude" in text and "\x1b" not in text


def test_evaluate_says_when_it_samples_and_refuses_stale_answers(
    workdir, trained, tmp_path, capsys
):
    assert launch("evaluate", workdir)["systems"] == trained[1]["systems"]
    assert "a sample of 50 of 600" in as_text(launch("evaluate", workdir, "--eval.queries=50"))
    assert main(["evaluate", f"--workdir={workdir}", "--model.kind=bert4rec"]) == 2
    assert "trained with --model.kind=sasrec" in capsys.readouterr().err

    (tmp_path / "other.txt").write_text("a b c d\nb c d a\n")
    launch("prepare", workdir, f"--playlists={tmp_path / 'other.txt'}")
    assert main(["evaluate", f"--workdir={workdir}"]) == 2
    assert "have changed since" in capsys.readouterr().err
    assert len(Recommender.load(workdir).recommend(["track0001"])) == 10


def test_playlists_in_another_order_rename_no_row(workdir, corpus, tmp_path):
    before = Recommender.load(workdir).recommend(["track0001"])
    lines = (corpus / "playlists.txt").read_text().splitlines()
    (tmp_path / "reversed.txt").write_text("\n".join(reversed(lines)))
    launch("prepare", workdir, f"--playlists={tmp_path / 'reversed.txt'}")
    assert Recommender.load(workdir).recommend(["track0001"]) == before


def test_stages_one_by_one_need_only_the_workdir(corpus, tmp_path, trained):
    source, workdir = shutil.copytree(corpus, tmp_path / "source"), tmp_path / "workdir"
    assert launch("prepare", workdir, *run_flags(source))["inputs"]["playlists"] == 600
    shutil.rmtree(source)
    launch("word2vec", workdir)
    launch("cnn", workdir)
    result = launch("train", workdir, "--train.steps=150")
    assert result["steps"] == 150 and 0 < result["seconds_per_step"] < result["seconds"] / 150
    assert launch("evaluate", workdir)["systems"] == trained[1]["systems"]


@pytest.mark.usefixtures("one_device")
def test_an_edited_file_is_never_answered_from_the_old_one(tmp_path, capsys):
    path, workdir = tmp_path / "lists.txt", tmp_path / "workdir"
    flags = f"--playlists={path}", "--train.steps=1", *SMALL_FLAGS
    path.write_text("a b c d\nb c d a\n")
    launch("run", workdir, *flags)
    path.write_text("a b c d\nx c d a\n")
    assert main(["evaluate", f"--workdir={workdir}", *flags]) == 2
    assert "--playlists has changed" in capsys.readouterr().err
    assert launch("run", workdir, *flags)["candidates"] == 4


@pytest.mark.usefixtures("one_device")
def test_random_playlists_score_at_chance_even_beside_their_older_copies(tmp_path):
    lists = random_lists(3000, 200)
    playlists = write_lists(tmp_path / "random.txt", lists + [one[:-3] for one in lists])
    flags = playlists, "--table.init=word2vec", "--train.steps=300"
    result = launch("run", tmp_path / "workdir", *flags, *SMALL_FLAGS)
    assert (result["queries"], result["older_copies"]) == (3000, {"left_out": 3000, "kept": 0})
    assert "beginning of a longer playlist: 3,000" in as_text(result)
    served = Recommender.load(tmp_path / "workdir")._bundle
    assert served.counts.sum() == result["inputs"]["entries"]
    assert len(result["systems"]) >= 5
    for metrics in result["systems"].values():
        assert metrics["hr@10"] == pytest.approx(10 / 193, abs=0.015)


def test_own_vectors_are_matched_by_id_and_set_the_width(corpus, tmp_path):
    ids = read_playlists(corpus / "playlists.txt").catalog.ids[::-1]
    vectors = np.random.default_rng(0).normal(size=(len(ids), 6))
    np.savez(tmp_path / "own.npz", track_ids=ids, vectors=vectors)
    flags = f"--playlists={corpus / 'playlists.txt'}", f"--table.vectors={tmp_path / 'own.npz'}"
    launch("train", tmp_path / "workdir", *flags, "--table.frozen", "--train.steps=2", *MODEL_ALONE)
    model = stage_folders(tmp_path / "workdir")["model"]
    bundle = Recommender.load(model)._bundle
    given = vectors[[ids.index(track) for track in bundle.catalog.ids]]
    cosines = (
        (given * bundle.table).sum(1) / np.linalg.norm(given, axis=1) / bundle.config.table.norm
    )
    assert cosines.min() > 0.97


@pytest.mark.usefixtures("one_device")
def test_table_has_eight_rows_from_audio(corpus, tmp_path):
    audio = shutil.copytree(corpus / "audio", tmp_path / "audio")
    for path in sorted(audio.iterdir())[48:]:
        path.unlink()
    (audio / "track0000.wav").write_text("not audio")
    flags = f"--playlists={corpus / 'playlists.txt'}", f"--audio={audio}", *SMALL_FLAGS
    workdir = tmp_path / "workdir"
    result = launch("table", workdir, *flags, "--cnn.epochs=1", "--train.steps=3")

    inits = "scratch", "word2vec", "word2vec + cnn", "word2vec + dilated_cnn"
    rows = [f"{kind}, {init}" for kind in ("sasrec", "bert4rec") for init in inits]
    baselines = ["popularity", "sequential rules", "playlist-kNN", "popularity in the target pool"]
    baselines += ["mean word2vec", "mean word2vec + audio", "shuffled audio"]
    assert list(result["systems"]) == [*rows, *baselines]
    stages = stage_folders(workdir)
    tables = [
        np.load(path / "table.npy")
        for slot, path in stages.items()
        if slot[:8] in ("cut.sasr", "cut.bert")
    ]
    assert len({table.tobytes() for table in tables}) == 8
    split = Split.load(stages["cut.split"])
    assert result["protocol"] == "cut" and np.isin(split.test_targets, split.pool).all()
    assert "track0000" in (workdir / "spectrograms" / "skipped.txt").read_text()


@pytest.mark.parametrize("protocol, leaks", [("leave_one_out", False), ("paper", True)])
def test_word2vec_sees_held_out_tracks_only_under_the_papers_protocol(tmp_path, protocol, leaks):
    lists, ids = random_lists(60, 30), [str(n) for n in range(30)]
    np.savez(tmp_path / "features.npz", track_ids=ids, features=np.eye(30))
    flags = f"--features={tmp_path / 'features.npz'}", f"--split.protocol={protocol}", *SMALL_FLAGS
    vectors = []
    for name, last in ("same", lambda one: one[-2:]), ("swapped", lambda one: one[:-3:-1]):
        path = tmp_path / f"{name}.txt"
        path.write_text("\n".join(" ".join(map(str, one[:-2] + last(one))) for one in lists))
        launch("word2vec", tmp_path / name, f"--playlists={path}", *flags)
        stage = stage_folders(tmp_path / name)[f"{protocol}.word2vec"]
        vectors.append((stage / "vectors.npy").read_bytes())
    assert (vectors[0] != vectors[1]) == leaks


def test_the_whole_cnn_test_set_and_nothing_else_takes_predicted_rows():
    predicted = Predicted(
        vectors=np.array([[-10.0], [20], [30], [-40]]),
        tracks=np.arange(4),
        rows=np.array([3, 0, -1, 1]),
        partitions=np.array([Partition.TEST, Partition.TRAIN, Partition.TEST, Partition.TEST]),
    )
    rows = with_test_rows(np.arange(5.0)[:, None], predicted)
    assert [*rows(slice(0, 2)).ravel(), *rows(slice(2, 5)).ravel()] == [0, -1, 2, -1, 4]


def test_a_longer_time_limit_continues_a_fit_and_the_same_one_does_not(corpus, tmp_path):
    flags = f"--playlists={corpus / 'playlists.txt'}", *SMALL_FLAGS, *MODEL_ALONE
    first = launch("train", tmp_path, *flags, "--train.steps=400", "--train.max_minutes=0.001")
    assert first["out_of_time"] and first["steps"] < 400
    again = launch("train", tmp_path, "--train.steps=400", "--train.max_minutes=0.001")
    none_run = {"steps_run": 0}
    assert again == first | none_run | {"fits": {"sasrec": first["fits"]["sasrec"] | none_run}}
    assert launch("train", tmp_path, "--train.steps=400")["steps"] == 400

"""Scoring other systems' lists, and comparing workdirs."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from jplcont import Evaluator, InputError, Recommender, read_playlists
from jplcont.cli.display import as_text
from jplcont.cli.main import main
from jplcont.data.formats.ranked_lists import read_lists
from tests.support import (
    MODEL_ALONE,
    SMALL_FLAGS,
    STORED,
    launch,
    refusal,
    stage_folders,
    write_lists,
)


@pytest.fixture(scope="module")
def evaluator(trained):
    return Evaluator.load(trained[0])


@pytest.fixture(scope="module")
def playlists(corpus):
    return read_playlists(corpus / "playlists.txt").to_lists()


def test_it_gives_the_training_lists_and_seeds_without_their_targets(evaluator, playlists):
    assert evaluator.train == [one[:-2] for one in playlists]
    assert {one.id: one.seed for one in evaluator.queries} == {
        str(number): one[:-1] for number, one in enumerate(playlists)
    }


def test_our_own_lists_earn_our_own_scores(trained, evaluator):
    scored = Recommender.load(stage_folders(trained[0])["scored"], rerank=False)
    rows = len(np.load(stage_folders(trained[0])["scored"] / "counts.npy"))
    seeds, allow = [one.seed for one in evaluator.queries], scored.catalog.ids[:rows]
    seeds = [[track for track in seed if track in allow] for seed in seeds]
    answers = scored.recommend_batch(seeds, 100, allow=allow)
    lists = {one.id: answer for one, answer in zip(evaluator.queries, answers, strict=True)}
    scores = evaluator.score({"mine": lists}, against="sasrec")
    assert scores.systems == {"mine": trained[1]["systems"]["sasrec"]} | trained[1]["systems"]
    assert scores.differences["mine"]["ndcg@10"] == {"difference": 0, "interval": [0, 0], "p": 1}
    assert scores.intervals["mine"] == trained[1]["statistics"]["sasrec"]["intervals"]


def test_ranks_count_as_given_and_a_missing_list_is_a_reported_miss(
    evaluator, playlists, monkeypatch
):
    monkeypatch.setattr("jplcont.pipeline.evaluator._CHUNK", 250)
    known = {track for one in evaluator.train for track in one}
    lists = {n: ["nobody", one[0], one[-1]] for n, one in enumerate(playlists) if n % 2}
    scores = evaluator.score({"mine": lists})
    hits = [str(n) for n in lists if playlists[n][-1] in known]
    assert scores.systems["mine"]["ndcg@10"] == pytest.approx(0.5 * len(hits) / 600)
    assert scores.missing == {"mine": 300} and scores.results["lists"]["mine"]["in_seed"] == 300
    assert "300 queries have no list" in as_text(scores.results)

    rows = scores.per_query
    assert rows.filter(system="mine", rank=3)["query"].to_list() == hits
    means = dict(rows.group_by("system").agg(pl.col("ndcg@10").mean()).iter_rows())
    assert means == pytest.approx({name: one["ndcg@10"] for name, one in scores.systems.items()})
    gap = means["mine"] - means[scores.against]
    assert scores.differences["mine"]["ndcg@10"]["difference"] == pytest.approx(gap)


@pytest.mark.parametrize(
    "lists, words",
    [
        ({"mine": {"600": []}}, "1 unknown queries, such as '600'"),
        ({"mine": {"3": ["track0001", "track0002", "track0001"]}}, "'track0001' is twice .* '3'"),
        ({"mine": {"3": ["nobody", "nobody"]}}, "'nobody' is twice"),
        ({"mine": {"3": [], 3: []}}, "two lists"),
        ({"mine": {"3": "track0001"}}, "a str stands where a list should"),
        ({"3": ["track0001"]}, "by system and by query"),
        ({"popularity": {}}, "cannot name a system"),
    ],
)
def test_bad_lists_get_a_clear_error(evaluator, lists, words):
    with pytest.raises(InputError, match=words):
        evaluator.score(lists)


@pytest.mark.parametrize(
    "name, text",
    [
        ("mine.json", '{"1": ["b", "a"],\n "20": ["c"]}'),
        ("x.json", '{"mine": {"1": ["b", "a"], "20": ["c"]}}'),
        ("mine.json", '[{"id": 1, "tracks": ["b", "a"]}, {"id": 20, "tracks": ["c"]}]'),
        ("mine.jsonl", '{"query": "1", "tracks": ["b", "a"]}\n\n{"query": "20", "tracks": ["c"]}'),
        ("mine.csv", "index,query,item,prediction\n0,1,a,0.125\n1,1,b,1\n2,20,c,-inf\n"),
        ("mine.csv", "query,track_id\n1,b\n20,c\n1,a\n"),
        ("mine.csv", "Query;Rank;Track ID\n1;10;a\n;;\n20;1;c\n1;9;b\n"),
        (
            "x.tsv",
            "model\tuser_id\titem_id\tscore\nmine\t1\ta\t-2\nmine\t1\tb\t.5\nmine\t20\tc\t0\n",
        ),
    ],
)
def test_every_form_of_file_holds_the_same_lists(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_lists(tmp_path / name) == {"mine": {"1": ["b", "a"], "20": ["c"]}}


def test_parquet_may_hold_a_list_in_each_row(tmp_path):
    frame = pl.DataFrame({"query": [1, 20], "tracks": [["b", "a"], ["c"]]})
    frame.write_parquet(tmp_path / "mine.parquet")
    assert read_lists(tmp_path / "mine.parquet") == {"mine": {"1": ["b", "a"], "20": ["c"]}}


def test_the_command_hands_out_the_queries_and_scores_the_answers(workdir, tmp_path, capsys):
    sampled = launch("evaluate", workdir, "--eval.queries=40")
    launch("evaluate", workdir, f"--out={tmp_path}")
    queries = list(
        map(json.loads, (tmp_path / "evaluation_queries.jsonl").read_text().splitlines())
    )
    evaluator = Evaluator.load(workdir)
    assert [one["id"] for one in queries] == [one.id for one in evaluator.queries] and len(
        queries
    ) == 40
    assert read_playlists(tmp_path / "evaluation_train.jsonl").to_lists() == evaluator.train

    lists = {one["id"]: [f"track{n:04d}" for n in range(100)] for one in queries}
    (tmp_path / "mine.json").write_text(json.dumps(lists))
    result = launch("evaluate", workdir, f"--lists={tmp_path / 'mine.json'}", f"--out={tmp_path}")
    scores = evaluator.score({"mine": lists})
    assert result["systems"] == scores.systems and result["systems"]["mine"]["hr@100"] > 0
    assert pl.read_parquet(tmp_path / "evaluation_scores.parquet").equals(scores.per_query)
    assert json.loads((workdir / "results.json").read_text()) == sampled
    assert "no such file" in refusal(capsys, "evaluate", workdir, "--lists=nowhere.json")


def test_the_seed_groups_of_the_challenge_are_asked_too(titled, tmp_path):
    evaluator = Evaluator.load(shutil.copytree(titled, tmp_path / "workdir"), queries=6)
    playlists = read_playlists(titled.parent / "mpd.json")
    whole, known = playlists.to_lists(), {track for one in evaluator.train for track in one}
    asked = [one for one in evaluator.queries if one.id.endswith(":title + first 5")]
    lists = {}
    for query in asked:
        number = int(query.id.partition(":")[0])
        assert (query.seed, query.title, query.k) == (
            whole[number][:5],
            playlists.names[number],
            500,
        )
        lists[query.id] = [track for track in whole[number][5:] if track in known]
    groups = evaluator.score({"mine": lists}).results["challenge"]
    assert groups["title + first 5"]["systems"]["mine"]["r_precision"] > 1
    assert groups["title only"]["systems"]["mine"] == {"r_precision": 0, "ndcg": 0, "clicks": 51}


def test_compare_pairs_only_runs_with_the_same_queries(
    trained, playlists, workdir, tmp_path, capsys
):
    shuffled = write_lists(tmp_path / "shuffled.txt", playlists[::-1])
    brief = launch("run", workdir, shuffled, *SMALL_FLAGS, *MODEL_ALONE, "--train.steps=2")
    old = shutil.copytree(STORED / "release_0.2", tmp_path / "old")
    capsys.readouterr()
    assert main(["compare", str(trained[0]), str(workdir), str(old), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    first, second, third = result["runs"].values()
    assert (first["settings"]["train.steps"], second["settings"]["train.steps"]) == (150, 2)
    assert "seed" not in first["settings"]
    gap = brief["metrics"]["ndcg@10"] - trained[1]["systems"]["sasrec"]["ndcg@10"]
    paired = second["sequence_model"]["differences"]["ndcg@10"]
    assert paired["difference"] == pytest.approx(gap) and paired["interval"][1] < 0
    assert third["paired_with"] is None and third["answering"]["differences"] is None
    assert as_text(result).count("not paired") == 3 and f"than {trained[0]}: {old}." in as_text(
        result
    )


def test_a_workdir_that_stored_no_playlist_ids_says_that_queries_are_numbered(
    tmp_path, monkeypatch
):
    warnings = []
    monkeypatch.setattr("jplcont.pipeline.evaluator._log.warning", warnings.append)
    evaluator = Evaluator.load(shutil.copytree(STORED / "release_0.4", tmp_path / "old"))
    assert evaluator.queries[0].id == "0" and "numbered from 0" in warnings[0]

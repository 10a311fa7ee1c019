"""What every registered sequence model has to do, and how one is registered."""

import sys

import flax.linen as nn
import jax
import numpy as np
import pytest

import jplcont
from examples import gru4rec
from jplcont import InputError
from jplcont.models.sequence import MODELS, model_class, sequence_model
from jplcont.models.sequence.registered import check_reach, code_digest
from tests.support import ALONE, ids, random_lists, small_config

POSITIONS = np.array([[0, 1, 2, 0, 1, 2, 3, 4]])  # two playlists in one row
PLAYLIST = np.array([0, 0, 0, 1, 1, 1, 1, 1])
VECTORS = np.random.default_rng(0).normal(size=(1, 8, 16)).astype("f4")
KINDS = list(MODELS)
VARIANTS = [(kind, "pre_norm") for kind in KINDS] + [
    ("sasrec", "reference"),
    ("bert4rec", "reference"),
]


@pytest.fixture(scope="module", params=VARIANTS, ids=" ".join)
def encode(request):
    kind, block = request.param
    model = sequence_model(
        small_config(model__kind=kind, model__blocks=2, model__block=block).model
    )
    params = jax.jit(model.init)(jax.random.key(0), VECTORS, POSITIONS, POSITIONS[:, :1])
    return model.objective, jax.jit(lambda *inputs: model.apply(params, *inputs)[0])


def test_an_output_depends_on_just_the_tracks_that_its_objective_allows(encode):
    (objective, outputs), slots = encode, np.array([[1, 5]]) if encode[0] == "masked" else None
    before, reach = outputs(VECTORS, POSITIONS, slots), []
    for slot in range(8):
        changed = VECTORS.copy()
        changed[0, slot] = changed[0, slot, ::-1]
        reach.append((outputs(changed, POSITIONS, slots) != before).any(1))
    expected = np.tril(PLAYLIST[:, None] == PLAYLIST)
    if objective == "masked":
        expected = [[1, 0, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 1, 1]]
    np.testing.assert_array_equal(np.array(reach).T, expected)


def test_a_playlist_is_encoded_alike_packed_alone_or_at_chosen_slots(encode):
    objective, outputs = encode
    packed = outputs(VECTORS, POSITIONS, np.array([[7, 4]]))
    alone = outputs(VECTORS[:, 3:], POSITIONS[:, 3:], np.array([[4, 1]]))
    np.testing.assert_allclose(packed, alone, atol=1e-5)
    if objective == "next":
        everywhere = np.array(outputs(VECTORS, POSITIONS, None))
        np.testing.assert_allclose(packed, everywhere[[7, 4]], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("one_device")
def test_it_learns_is_scored_saved_and_loaded_and_answers(kind, tmp_path):
    # Longer than the model's window, so that training also fills the window that a test does.
    walks = [[(first + n) % 40 for n in range(12)] for first in range(40)]
    settings = ALONE | {"model.kind": kind, "train.steps": 150, "train.precision": "bfloat16"}
    results = jplcont.fit(walks, tmp_path, settings=settings).results
    assert results["systems"][kind]["hr@1"] > 0.5  # chance is 1 in 29
    assert ids(jplcont.Recommender.load(tmp_path).recommend(["3", "4", "5"], 1)) == ["6"]


class Last(jplcont.SequenceModel):
    objective = "next"
    gain: float = 1.0

    @nn.compact
    def __call__(self, vectors, positions, slots=None, seed=None):
        by_slot = self.param("by_slot", nn.initializers.zeros, vectors.shape[1:])
        return jplcont.at_slots(self.gain * vectors + by_slot, slots)


class Louder(Last):
    gain: float = 2.0


class EverySlot(Last):
    @nn.compact
    def __call__(self, vectors, positions, slots=None, seed=None):
        return nn.Dense(self.config.width)(vectors)


@pytest.mark.usefixtures("one_device")
def test_a_model_whose_code_has_changed_is_never_taken_for_the_stored_one(tmp_path, monkeypatch):
    def steps_run(model):
        monkeypatch.setitem(MODELS, "mine", model)
        settings = ALONE | {"model.kind": "mine", "train.steps": 2}
        results = jplcont.fit(random_lists(30, 20), tmp_path, settings=settings).results
        return results["fits"]["mine"]["steps_run"]

    assert [steps_run(model) for model in (Last, Last, Louder)] == [2, 0, 2]
    with pytest.raises(InputError, match="at_slots"):
        steps_run(EverySlot)
    monkeypatch.setitem(MODELS, "mine", gru4rec.GRU4Rec)
    with pytest.raises(InputError, match="other weights than the stored model"):
        jplcont.Recommender.load(tmp_path)
    monkeypatch.delitem(MODELS, "mine")
    with pytest.raises(InputError, match=r"unknown sequence model 'mine'.*register_model"):
        jplcont.Recommender.load(tmp_path)


@pytest.mark.parametrize("kind, length", [("gru4rec", 2), ("bert4rec", 8)])
def test_the_check_of_a_registered_model_passes_a_sound_one(kind, length):
    assert check_reach(small_config(model__kind=kind, model__length=length).model) is None


@pytest.mark.parametrize(
    "objective, padding, words",
    [
        ("next", "SAME", "later slot"),
        ("next", "CAUSAL", "affect another"),
        ("masked", "CAUSAL", "at `slots`"),
    ],
)
def test_a_model_that_sees_too_much_is_refused(objective, padding, words, monkeypatch):
    class Convolution(Last):
        @nn.compact
        def __call__(self, vectors, positions, slots=None, seed=None):
            convolve = nn.Conv(16, 5, padding=padding, kernel_init=nn.initializers.zeros)
            return jplcont.at_slots(convolve(vectors), slots)

    Convolution.objective = objective
    monkeypatch.setitem(MODELS, "mine", Convolution)
    with pytest.raises(InputError, match=words):
        check_reach(small_config(model__kind="mine").model)


@pytest.mark.parametrize(
    "name, model, words",
    [
        ("sasrec", Last, "another name"),
        ("playlist-kNN", Last, "another name"),
        ("mine", type("Typo", (Last,), {"defaults": {"heads": 2}}), "flags' names"),
        ("a/b", Last, "letters"),
        ("mine", nn.Dense, "subclass"),
        ("mine", jplcont.SequenceModel, "objective"),
    ],
)
def test_a_bad_registration_is_refused(name, model, words):
    with pytest.raises(InputError, match=words):
        jplcont.register_model(name, model)


def test_an_installed_package_is_found_but_a_stored_name_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text("from examples.gru4rec import GRU4Rec as Theirs")
    (package := tmp_path / "theirs-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[jplcont.models]\nplugin = theirs:Theirs\nbad = theirs:No\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("jplcont.models.sequence.MODELS", dict(MODELS))
    for name in "theirs", "theirs:Theirs", "theirs.Theirs":
        with pytest.raises(InputError, match="plugin"):
            small_config(model__kind=name)
    assert "theirs" not in sys.modules
    assert model_class(small_config(model__kind="plugin").model) is gru4rec.GRU4Rec
    with pytest.raises(InputError, match="entry point bad = theirs:No fails"):
        small_config(model__kind="bad")


def test_the_digest_follows_inner_constants_and_gradients(monkeypatch):
    def digest_with(function):
        class Applied(Last):
            @nn.compact
            def __call__(self, vectors, positions, slots=None, seed=None):
                return jplcont.at_slots(function(nn.Dense(16)(vectors)), slots)

        monkeypatch.setitem(MODELS, "mine", Applied)
        return code_digest(small_config(model__kind="mine").model)

    def times(matrix):
        return jax.jit(lambda x: x @ matrix)

    key, matrix = jax.random.key(1), np.tri(16, dtype="f4")
    noisy, frozen = lambda x: x + jax.random.normal(key), jax.lax.stop_gradient
    digests = list(map(digest_with, [times(matrix), times(-matrix), noisy, frozen, lambda x: x]))
    assert len(set(digests)) == 5 and digest_with(times(matrix.copy())) == digests[0]

import gc
import json
import os
import shutil
from importlib.metadata import version

import pytest
from filelock import FileLock
from hypothesis import settings

# Set before JAX starts. Commands use all four devices; most other tests ask for one.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
# The tests' arrays are tiny, so compiling is nearly all of their time.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)
if version("jaxlib").startswith("0.10."):  # later releases have only the slower code generator
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

gc.set_threshold(50_000)  # tracing makes so many objects that collecting them is much of its time

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The same for all of pytest's workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def own_compilation_cache(shared_folder):
    from jplcont.system.hardware import cache_compilations

    os.environ["XDG_CACHE_HOME"] = str(shared_folder / "cache")
    cache_compilations()


def made_once(folder, fill):
    """By the first worker that needs it."""
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".done").exists():
            folder.mkdir(exist_ok=True)
            fill(folder)
            folder.with_suffix(".done").touch()
    return folder


@pytest.fixture
def one_device(monkeypatch):
    """For the tests that train many models, which takes longer on several devices."""
    from tests.support import report_hardware

    report_hardware(monkeypatch, devices=1)


@pytest.fixture(scope="session")
def corpus(shared_folder):
    """A tiny demo corpus, and features that tell each track's artist."""
    from tests.support import write_corpus

    return made_once(shared_folder / "corpus", write_corpus)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, shared_folder, corpus):
    """A workdir after `run`, and what that printed. Tests that change it work on a copy."""
    from tests.support import launch, run_flags

    def fill(folder):
        result = launch("run", folder / "workdir", *run_flags(corpus))
        (folder / "printed.json").write_text(json.dumps(result))

    made = made_once(shared_folder / "trained", fill)
    own = shutil.copytree(made / "workdir", tmp_path_factory.mktemp("trained") / "workdir")
    return own, json.loads((made / "printed.json").read_text())


@pytest.fixture
def workdir(trained, tmp_path):
    """A copy of `trained`, whose fit took 150 steps."""
    return shutil.copytree(trained[0], tmp_path / "copy of trained")


@pytest.fixture(scope="session")
def titled(tmp_path_factory, shared_folder):
    """A workdir of playlists with titles and Spotify URIs, under the `challenge` protocol."""
    from tests.support import SMALL_FLAGS, launch, write_titled

    def fill(folder):
        write_titled(folder / "mpd.json")
        flags = (
            f"--playlists={folder / 'mpd.json'}",
            "--split.protocol=challenge",
            "--train.steps=100",
        )
        launch("train", folder / "workdir", *flags, *SMALL_FLAGS)

    made = made_once(shared_folder / "titled", fill)
    return shutil.copytree(made, tmp_path_factory.mktemp("titled") / "copy") / "workdir"


@pytest.fixture(scope="session")
def music(tmp_path_factory, corpus):
    """A folder of 24 audio files, M3U playlists of the first 20, and a workdir trained on them."""
    from tests.support import SMALL_FLAGS, launch

    folder, files = tmp_path_factory.mktemp("music"), sorted((corpus / "audio").iterdir())
    (folder / "audio").mkdir()
    (folder / "mixes").mkdir()
    for path in files[:24]:
        shutil.copy(path, folder / "audio")
    for number in range(12):
        home = folder / "audio" if number == 11 else "../audio"  # players differ
        entries = (f"{home}/{path.name}\n" for path in files[number : number + 9])
        (folder / "mixes" / f"{number}.m3u").write_text("".join(entries))
    flags = f"--playlists={folder / 'mixes'}", f"--audio={folder / 'audio'}", "--cnn.epochs=1"
    launch("train", folder / "workdir", *SMALL_FLAGS, *flags, "--train.steps=3")
    return folder

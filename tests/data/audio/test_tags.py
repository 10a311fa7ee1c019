import os
import signal

import pytest

from jplcont import InputError, log_mel
from jplcont.data.audio import tags
from jplcont.data.audio.tags import Tags, file_tags, read_tags
from tests.data.audio.tagged_audio import CODECS, write_tagged


@pytest.mark.parametrize("suffix", CODECS)
def test_each_container_gives_its_tags(tmp_path, suffix):
    path = write_tagged(tmp_path / f"a{suffix}", title=" E\u0301té\n2 ", artist="紙", album="A")
    assert file_tags(path) == ("Été 2", "紙", "A")
    assert file_tags(write_tagged(tmp_path / f"b{suffix}")) == Tags()


def test_the_albums_artist_stands_in_for_the_tracks(tmp_path):
    assert file_tags(write_tagged(tmp_path / "a.mp3", album_artist="Zoé")).artist == "Zoé"


def test_a_file_that_kills_a_worker_costs_no_other_file_its_tags(tmp_path, monkeypatch):
    def fragile(paths):
        if any(path.stem == "b" for path in paths):
            os.kill(os.getpid(), signal.SIGKILL)
        return [Tags(path.stem) for path in paths]

    monkeypatch.setattr(tags, "_tags_of_each", fragile)
    assert read_tags([tmp_path / name for name in "ab"], workers=1) == [Tags("a"), Tags()]


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_list_named_as_audio_gives_neither_the_sound_nor_the_tags_of_another_file(
    tmp_path, monkeypatch, text
):
    monkeypatch.chdir(tmp_path)
    other, listing = write_tagged(tmp_path / "other.mp3", title="Secret"), tmp_path / "list.mp3"
    for location in other.name, other, other.as_uri():
        listing.write_text(text.format(location))
        assert file_tags(listing) == Tags()
        with pytest.raises(InputError, match="not audio"):
            log_mel(listing)

import json
import os
import shutil
import socket
import unicodedata
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from jplcont.data.audio import decoding
from jplcont.data.audio.decoding import SAMPLE_RATE
from jplcont.errors import InputError
from launch.benchmarks.synthetic import write_mp3

INPUTS = Path(__file__).parents[2] / "inputs" / "audio"
CASES = json.loads((INPUTS / "expected.json").read_text("utf-8"))


def decode(path, *seconds):
    return np.concatenate(list(decoding.decode(path, *seconds)))


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def sweep(seconds, rate):
    """A tone that rises by 20 Hz a second from 200 Hz, so its pitch tells the time."""
    time = np.arange(seconds * rate) / rate
    return 0.5 * np.sin(2 * np.pi * (200 * time + 10 * time**2)).astype(np.float32)


def encode(path, samples, rate, codec, muxer_options=None, **options):
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.rate, frame.pts = rate, 0
    with av.open(str(path), "w", container_options=muxer_options) as container:
        stream = container.add_stream(codec, rate, options, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize("name", CASES)
def test_acceptance_case(name):
    (path,) = (p for p in INPUTS.iterdir() if unicodedata.normalize("NFC", p.name) == name)
    if CASES[name].get("skipped"):
        with pytest.raises(InputError, match=name):
            decode(path)
        return
    samples = decode(path)
    assert samples.dtype == np.float32
    assert abs(len(samples) / SAMPLE_RATE - CASES[name]["seconds"]) <= CASES[name]["tolerance"]
    if name == "silence.flac":
        assert not samples.any()
    else:
        assert pitch(samples[-SAMPLE_RATE:]) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("channels", [1, 2, 8])
def test_samples_are_the_mean_of_the_channels(tmp_path, subtype, channels):
    path = tmp_path / "a.wav"
    noise = np.random.default_rng(0).uniform(-1, 1, (70_000, channels))
    soundfile.write(path, noise, SAMPLE_RATE, subtype)
    np.testing.assert_allclose(
        decode(path), soundfile.read(path, always_2d=True)[0].mean(1), 0, 1e-6
    )


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.flac", "flac"),
        ("a.mp3", "mp3"),
        ("a.m4a", "alac"),
        ("a.opus", "libopus"),
        ("a.mka", "flac"),
    ],
)
def test_a_long_file_gives_only_its_middle(tmp_path, name, codec):
    path = encode(tmp_path / name, sweep(50, 8000), 8000, codec, compression_level="1")
    excerpt, whole = decode(path, 10), decode(path)
    assert len(excerpt) == 10 * SAMPLE_RATE
    for part, start in ((excerpt[:2205], 20), (excerpt[-2205:], 29.9)):
        assert pitch(np.pad(part, 20_000)) == pytest.approx(200 + 20 * (start + 0.05), abs=3)
        assert part.std() == pytest.approx(whole.std(), rel=0.1)


def test_the_middle_of_a_vbr_file_is_found_without_a_header(tmp_path):
    samples = sweep(50, 8000)
    split = 15 * 8000
    parts = [
        encode(tmp_path / f"{rate}.mp3", part, 8000, "mp3", {"write_xing": "0"}, b=rate)
        for rate, part in (("8k", samples[:split]), ("32k", samples[split:]))
    ]
    path = tmp_path / "joined.mp3"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    with av.open(str(path)) as container:
        assert container.duration / 1e6 > 60
    assert pitch(decode(path, 10)[:4410]) == pytest.approx(200 + 20 * 20, abs=10)


def test_a_file_cut_before_its_stated_middle_is_decoded_in_full(tmp_path):
    path = encode(tmp_path / "a.flac", sweep(60, 8000), 8000, "flac")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    samples = decode(path, 10)
    assert 10 < len(samples) / SAMPLE_RATE < 30
    np.testing.assert_array_equal(samples, decode(path))


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_a_written_mp3_is_whole_wherever_its_last_frame_ends(tmp_path, rate):
    for length in range(2 * rate, 2 * rate + 1152, 192):
        write_mp3(tmp_path / "a.mp3", np.stack([sweep(3, rate)[:length]] * 2), rate)
        samples = decode(tmp_path / "a.mp3")
        assert len(samples) == pytest.approx(length * SAMPLE_RATE / rate, abs=50)
        assert pitch(np.pad(samples[-2205:], 20_000)) == pytest.approx(200 + 20 * 1.95, abs=3)


def test_rate_and_channels_may_change_midway(tmp_path):
    first = encode(tmp_path / "a.mp3", sweep(2, 8000), 8000, "mp3", {"write_xing": "0"})
    write_mp3(tmp_path / "b.mp3", np.stack([sweep(3, 44_100)] * 2), 44_100)
    first.write_bytes(first.read_bytes() + (tmp_path / "b.mp3").read_bytes())
    assert len(decode(first)) / SAMPLE_RATE == pytest.approx(5, abs=0.4)


@pytest.mark.parametrize("name", ["cbr.mp3", "vorbis.ogg"])
@pytest.mark.parametrize("short_seconds", [0, 40])
def test_the_duration_limit(monkeypatch, name, short_seconds):
    monkeypatch.setattr(decoding, "MAX_SECONDS", 5)
    monkeypatch.setattr(decoding, "_SHORT_SECONDS", short_seconds)
    with pytest.raises(InputError, match=f"{name}: longer than the limit"):
        decode(INPUTS / name, 1)


def test_unusable_files_say_why(tmp_path):
    soundfile.write(tmp_path / "slow.wav", np.zeros(100), 10)
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 8000)
    os.mkfifo(tmp_path / "pipe.mp3")
    reasons = {"slow.wav": "10 Hz", "header.wav": "no audio", "pipe.mp3": "no such file"}
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=f"{name}: .*{reason}"):
            decode(tmp_path / name)


@pytest.mark.parametrize("name", ["list.mp3", "list.m3u8", "list.ffconcat"])
def test_a_file_cannot_open_another_file_or_a_url(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(INPUTS / "cbr.mp3", "other.mp3")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        for text in (
            "ffconcat version 1.0\nfile other.mp3\n",
            *map(hls.format, ["other.mp3", url]),
        ):
            Path(name).write_text(text)
            with pytest.raises(InputError, match="not audio"):
                decode(Path(name))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_name_is_never_read_as_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(INPUTS / "cbr.mp3", "other.mp3")
    shutil.copy(INPUTS / "one_second.mp3", "concat:other.mp3")
    assert len(decode(Path("concat:other.mp3"))) == SAMPLE_RATE


def test_a_tag_that_is_not_utf8_does_not_cost_the_file(tmp_path):
    path = tmp_path / "a.flac"
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        file.title = "Zoe?"
        file.write(np.zeros(SAMPLE_RATE))
    path.write_bytes(path.read_bytes().replace(b"Zoe?", b"Zo\xe9\xff"))
    assert len(decode(path)) == SAMPLE_RATE

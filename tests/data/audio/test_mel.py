import librosa
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from jplcont.data.audio.mel import clip_codes, decibels, log_mel
from jplcont.data.audio.store import CLIP_FRAMES, quantise
from jplcont.errors import InputError


def oracle(samples):
    power = librosa.feature.melspectrogram(
        y=samples, sr=22_050, n_fft=1024, hop_length=512, n_mels=128
    )
    return librosa.power_to_db(power, ref=1, top_db=None).T


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)


@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100, 48_000])
def test_a_file_matches_librosa(tmp_path, rate):
    path = tmp_path / "a.flac"
    soundfile.write(path, noise(4 * rate, 2), rate)
    ours, expected = log_mel(str(path)), oracle(librosa.load(path, sr=22_050)[0])
    assert ours.dtype == np.float32
    assert ours.shape == expected.shape
    np.testing.assert_allclose(ours.clip(-80), expected.clip(-80), atol=0.01)


@pytest.mark.filterwarnings("ignore:n_fft")
@given(st.integers(1, 6000), st.lists(st.integers(0, 6000), max_size=5))
def test_any_length_in_any_blocks_matches_librosa(length, cuts):
    samples = noise(length)
    ours = np.concatenate(list(decibels(np.split(samples, sorted(cuts)))))
    np.testing.assert_allclose(ours, oracle(samples), atol=0.01)


def test_silence_is_the_floor(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(5000), 22_050)
    np.testing.assert_allclose(log_mel(tmp_path / "a.wav"), np.full((10, 128), -100), atol=1e-4)


@pytest.mark.parametrize(("seconds", "frames"), [(1, 44), (30, 1292), (36, 1292), (90, 1292)])
def test_a_clip_is_the_middle_30_seconds(tmp_path, seconds, frames):
    path = tmp_path / "a.wav"
    time = np.arange(seconds * 22_050) / 22_050
    soundfile.write(path, 0.5 * np.sin(2 * np.pi * (200 * time + 50 * time**2)), 22_050)
    whole = quantise(log_mel(path))
    middle = whole[max(len(whole) - CLIP_FRAMES, 0) // 2 :][:CLIP_FRAMES]
    codes = clip_codes(path)
    assert codes.shape == (frames, 128)
    assert (codes.argmax(1) == middle.argmax(1)).mean() > 0.9


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_samples_that_are_not_finite_are_refused(tmp_path, value):
    soundfile.write(tmp_path / "a.wav", np.full(5000, value), 44_100, "FLOAT")
    with pytest.raises(InputError, match=r"a\.wav: some samples are not finite"):
        log_mel(tmp_path / "a.wav")

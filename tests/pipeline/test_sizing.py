import pytest

from jplcont.config.presets import configured
from jplcont.config.settings import filled
from jplcont.pipeline.choices import SIZES, Choices
from jplcont.pipeline.sizing import sized
from jplcont.system.hardware import Hardware


def sizes(devices, entries=66_000_000, clips=1_400_000, **given):
    hardware = Hardware(accelerated=True, devices=devices, native_bfloat16=False)
    config = sized(configured("default", given), entries, hardware, clips)
    train, cnn = config.train, config.cnn
    batches = train.batch_size, cnn.batch_size, config.word2vec.batch_size
    return batches, pytest.approx((train.learning_rate, cnn.learning_rate))


def test_batches_grow_with_the_devices_and_adams_rates_with_their_root():
    assert sizes(1) == ((1024, 256, 2048), (1e-3, 3e-4))
    assert sizes(4) == ((4096, 1024, 8192), (2e-3, 6e-4))


def test_an_epoch_keeps_a_hundred_steps():
    assert sizes(64, entries=5_200_000, clips=2000) == ((1024, 256, 1536), (6e-3, 3e-4))


def test_a_given_batch_has_the_same_rate_on_any_devices():
    given = {"train.batch_size": 100, "cnn.batch_size": 50}
    assert sizes(8, **given) == ((100, 50, 16_384), (1e-3, 3e-4))


def test_an_encoder_begun_by_release_0_5_keeps_its_batch():
    stored = {"sizes": {"8225644e1b2266d6": {"model.width": 64, "cnn.batch_size": 32}}}
    assert Choices(stored, "digest").sizes(configured("default", {}))["cnn.batch_size"] == 32


def test_a_given_rate_keeps_the_batch_of_one_device():
    assert sizes(8, **{"train.learning_rate": 0.5}) == ((1024, 2048, 16_384), (0.5, 3e-4 * 8**0.5))


def remembered(choices, given, width=None, devices=8):
    asked = configured("default", given)
    config = filled(asked, choices.sizes(asked, width) | ({"model.width": width} if width else {}))
    config = sized(config, 66_000_000, Hardware(True, devices, False), 1_400_000)
    choices.remember_sizes(SIZES, asked, config)
    return config


def test_vectors_of_another_width_get_their_own_rate():
    choices, given = Choices({}, "digest"), {"table.vectors": "vectors.npz"}
    rates = [remembered(choices, given, width, 1).train.learning_rate for width in (64, 400)]
    assert rates == [3e-3, 1e-3]


def test_a_given_rate_does_not_become_the_automatic_one():
    choices = Choices({}, "digest")
    first = remembered(choices, {})
    assert remembered(choices, {"cnn.learning_rate": 3e-4}).cnn.learning_rate == 3e-4
    assert remembered(choices, {}, devices=1) == first

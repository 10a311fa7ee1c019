import pytest

from jplcont.config.presets import configured
from jplcont.pipeline.choices import Choices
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

"""The content encoders, by the names that `--cnn.encoder` takes."""

from jplcont.config.settings import Config
from jplcont.errors import InputError
from jplcont.models.content.base import FrontEnd
from jplcont.models.content.cnn import Cnn, DilatedCnn
from jplcont.models.content.features import Features

ENCODERS: dict[str, type[FrontEnd]] = {
    "cnn": Cnn,
    "dilated_cnn": DilatedCnn,
    "features": Features,
}


def encoder_name(config: Config) -> str:
    """The one that the settings ask for, which has to take the kind of content that is given."""
    if config.features:
        given, name = "vector", config.cnn.encoder or "features"
    elif config.table.swapped:  # the paper's variants name their own
        given, name = "mel", config.table.init
    else:
        given, name = "mel", config.cnn.encoder or ("dilated_cnn" if config.cnn.dilated else "cnn")
    fitting = [one for one, front_end in ENCODERS.items() if front_end.input == given]
    if name not in fitting:
        flag = "--features" if config.features else "--audio"
        raise InputError(f"--cnn.encoder={name} is none of those for {flag}: {', '.join(fitting)}")
    return name

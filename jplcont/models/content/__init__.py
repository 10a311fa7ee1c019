"""The content encoders, by the names under which they are stored."""

from jplcont.models.content.base import FrontEnd
from jplcont.models.content.cnn import Cnn, DilatedCnn
from jplcont.models.content.features import Features

ENCODERS: dict[str, type[FrontEnd]] = {
    "cnn": Cnn,
    "dilated_cnn": DilatedCnn,
    "features": Features,
}

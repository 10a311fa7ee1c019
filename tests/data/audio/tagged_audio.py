"""Short audio files with tags."""

import av
import numpy as np

CODECS = {
    ".mp3": "mp3",
    ".flac": "flac",
    ".m4a": "aac",
    ".opus": "libopus",
    ".wav": "pcm_s16le",
    ".mka": "flac",
    ".wma": "wmav2",
}


def write_tagged(path, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = av.AudioFrame.from_ndarray(np.sin(np.arange(4000, dtype="f4"))[None], "fltp", "mono")
    frame.rate, frame.pts = 16_000, 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODECS[path.suffix], 16_000, {"b": "32k"}, layout="mono")
        container.metadata.update(tags)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path

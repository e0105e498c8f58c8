"""The frames of a video file."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from fsodcg.errors import InputError

_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".ts", ".3gp")


def is_video(path: Path | str) -> bool:
    return Path(path).suffix.lower() in _SUFFIXES


def read_frames(path: Path | str) -> Iterator[Image.Image]:
    """Yield each frame as an upright RGB picture, holding one at a time."""
    import av  # slow to import, and only videos need it

    try:
        # An absolute path, so that FFmpeg cannot take the start of a name for a protocol.
        with av.open(str(Path(path).absolute())) as container:
            if not container.streams.video:
                raise InputError(f"{path}: the file has no picture; give a video")
            for frame in container.decode(video=0):
                picture = frame.to_image()
                yield picture.rotate(frame.rotation, expand=True) if frame.rotation else picture
    except av.FFmpegError as error:
        raise InputError(f"{path}: the video cannot be read ({error.strerror}); check it, or save it as MP4") from None

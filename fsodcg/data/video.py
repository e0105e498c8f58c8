"""Reading and writing the frames of a video file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

from PIL import Image

from fsodcg.errors import InputError
from fsodcg.files import replacing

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


@contextmanager
def writing_video(path: Path, source: Path, every: int) -> Iterator[Callable[[Image.Image], None]]:
    """Yield a function that adds a frame to an MP4 that plays as fast as `source`, given every Nth of its frames.

    No file is written if no frame is added.
    """
    import av

    with ExitStack() as stack:
        opened: list[Callable[[av.VideoFrame], None]] = []

        def add(picture: Image.Image) -> None:
            if not opened:
                with av.open(str(source.absolute())) as original:
                    rate = Fraction(float(original.streams.video[0].average_rate or 25) / every).limit_denominator(1001)
                scratch = stack.enter_context(replacing(path, durable=False))
                container = stack.enter_context(av.open(str(scratch.absolute()), "w", "mp4"))
                width, height = (side + side % 2 for side in picture.size)  # the codec needs even sides
                stream = container.add_stream("libx264", rate, {"preset": "veryfast"}, width=width, height=height)
                stack.callback(lambda: container.mux(stream.encode()))
                opened.append(lambda frame: container.mux(stream.encode(frame)))
            opened[0](av.VideoFrame.from_image(picture))

        yield add

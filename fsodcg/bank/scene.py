"""An image with its regions: each is decoded, extracted and described at most once, and only if needed."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from fsodcg.bank.cache import RegionCache
from fsodcg.data import load_image
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor
from fsodcg.structures import Detections, Regions

Window = tuple[int, int, int, int]
"""A tile of an image: left, top, right, bottom."""

_GPU_BATCH = 8


@dataclass(eq=False)
class View:
    """One pass of an extractor over an image or a tile. Its boxes are relative to `origin`."""

    extractor: Extractor
    regions: Regions
    origin: tuple[int, int] = (0, 0)
    _shared: dict[Callable[["View"], Tensor], Tensor] = field(default_factory=dict, init=False)

    def shared(self, compute: Callable[["View"], Tensor]) -> Tensor:
        """`compute(self)`, done once for all the heads that ask."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    @cached_property
    def rows(self) -> Tensor:
        return self.extractor.describe(self.regions)

    @cached_property
    def base(self) -> Detections:
        return self.extractor.detect(self.regions)

    @property
    def offset(self) -> Tensor:
        """(4,): add it to one of this view's boxes to get the image's."""
        return self.regions.boxes.new_tensor(self.origin * 2)


class Scene:
    """`source` is anything that `load_image` takes."""

    def __init__(self, source: Any, cache: RegionCache | None = None) -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.source, self.cache = source, cache
        self.seconds = 0.0  # spent on getting regions
        self._image: Image.Image | None = None
        self._views: dict[tuple[Extractor, Window | None], View] = {}

    @property
    def image(self) -> Image.Image:
        if self._image is None:
            self._image = load_image(self.source)
        return self._image

    @cached_property
    def digest(self) -> str:
        return content_digest(self.path or self.image)

    def view(self, extractor: Extractor, window: Window | None = None) -> View:
        if (extractor, window) not in self._views:
            _fill([self], extractor, window)
        return self._views[extractor, window]

    def _key(self, extractor: Extractor, window: Window | None) -> str:
        return hashlib.sha256(f"{self.digest} {extractor.fingerprint()} {window}".encode()).hexdigest()


def content_digest(image: Path | Image.Image) -> str:
    """A hash of a file's bytes, which spares decoding it, or of a picture's pixels."""
    if isinstance(image, Image.Image):
        return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()
    try:
        return hashlib.sha256(image.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{image}: the image cannot be read ({error.strerror}); check the path") from None


@torch.no_grad()
def _fill(scenes: Sequence[Scene], extractor: Extractor, window: Window | None) -> None:
    """Give each scene its view, from the cache or from one batch."""
    started = time.perf_counter()
    stored = ((scene, scene.cache and scene.cache.get(scene._key(extractor, window))) for scene in scenes)
    found = {scene: Regions.from_tensors(tensors) for scene, tensors in stored if tensors}
    missing = [scene for scene in scenes if scene not in found]
    pictures = [scene.image.crop(window) if window else scene.image for scene in missing]
    for scene, regions in zip(missing, extractor.extract_batch(pictures) if missing else [], strict=True):
        found[scene] = regions
        # A file that was edited since it was hashed must not be stored under its old content.
        if scene.cache and (scene.path is None or content_digest(scene.path) == scene.digest):
            scene.cache.put(scene._key(extractor, window), regions.tensors())
    for scene, regions in found.items():
        origin = window[:2] if window else (0, 0)
        scene._views[extractor, window] = View(extractor, regions.to(extractor.device), origin)
        scene.seconds += (time.perf_counter() - started) / len(scenes)


def stream(sources: Iterable[Any], extractor: Extractor, cache: RegionCache | None) -> Iterator[Scene]:
    """Yield a scene for each source. Threads decode the next images meanwhile, and a GPU gets batches.

    An unreadable image is yielded too: it raises its error when it is used, so the caller can go on.
    """
    size = _GPU_BATCH if extractor.device.type == "cuda" else 1

    def decode(scene: Scene) -> bool:
        with contextlib.suppress(InputError):
            return bool((cache and scene._key(extractor, None) in cache) or scene.image)
        return False

    remaining = iter(sources)
    with ThreadPoolExecutor(size) as workers:

        def start() -> list[tuple[Scene, Any]]:
            scenes = [Scene(source, cache) for source in islice(remaining, size)]
            return [(scene, workers.submit(decode, scene)) for scene in scenes]

        coming = start()
        while coming:
            readable = [scene for scene, decoded in coming if decoded.result()]
            current, coming = coming, start()
            if size > 1:
                _fill(readable, extractor, None)
            yield from (scene for scene, _ in current)

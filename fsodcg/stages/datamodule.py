"""The data of all three stages."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from fsodcg.bank.episodes import Episodes
from fsodcg.bank.scene import content_digest
from fsodcg.data import Dataset, Sample, load_image, read_dataset, sample_shots
from fsodcg.data.splits import NOVEL_CLASSES, join_datasets, read_shot_files
from fsodcg.data.synthetic import generate_scenes
from fsodcg.errors import InputError
from fsodcg.stages.sharding import Batches, rank_and_count

_GENERATED_CLASSES = 12
_INSPECTED_BELOW = 10_000_000  # bytes of annotations; opening every image of a larger set takes minutes


class FewShotDataModule(LightningDataModule):
    """A pool to learn from and a test set, split into base and novel classes.

    Args:
        name: Names the data in tables.
        pool: Annotations to pretrain on, meta-train on and draw shots from, in any format; several are joined.
        test: Annotations to score on.
        images: The images' folder, if they are not found by themselves.
        novel: The novel classes: a list of names, or a benchmark's split. With null, all classes are novel.
        shots: The values of K to test.
        seeds: The seeds to test, or how many.
        shot_files: A folder of fixed shots, ours or TFA's. With null, shots are sampled from the pool.
        generated: Use this many generated scenes as the pool, and half as many to test on, in place of all files.
        batch_size: Images in a pretraining step, for each process.
        workers: Processes that decode images for pretraining.
    """

    def __init__(
        self,
        name: str = "data",
        pool: str | list[str] | None = None,
        test: str | None = None,
        images: str | None = None,
        novel: Literal["coco", "voc1", "voc2", "voc3"] | list[str] | None = None,
        shots: int | Sequence[int] = (1, 2, 3, 5, 10),
        seeds: int | Sequence[int] = 3,
        shot_files: str | None = None,
        generated: int | None = None,
        batch_size: int = 4,
        workers: int = 0,
    ) -> None:
        super().__init__()
        self.name = "generated" if generated else name
        self.shots = [shots] if isinstance(shots, int) else list(dict.fromkeys(shots))
        self.seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
        if not self.seeds or min(self.shots, default=0) < 1:
            raise InputError("there is nothing to test; give --data.shots of 1 or more and at least one seed")
        files = {"pool": pool, "test": test, "images": images, "shot_files": shot_files, "generated": generated}
        self.settings = {"name": name, "novel": novel, "shots": self.shots, "seeds": self.seeds, **files}
        self.generated, self.batch_size, self.workers = generated, batch_size, workers
        self.shot_files = None if generated or shot_files is None else Path(shot_files)
        self._pool, self._test, self._novel = [pool] if isinstance(pool, str) else pool, test, novel
        self._images = None if images is None else Path(images)
        self.episodes: Episodes | None = None  # set by meta-training, once it has a bank

    @cached_property
    def pool(self) -> Dataset:
        if self.generated:
            return generate_scenes(self.generated, _GENERATED_CLASSES, seed=0)
        parts = [self._read(path, "pool") for path in self._pool or [None]]  # type: ignore[list-item]
        return parts[0] if len(parts) == 1 else join_datasets(parts)

    @cached_property
    def test(self) -> Dataset:
        if self.generated:
            return generate_scenes(max(self.generated // 2, 1), _GENERATED_CLASSES, seed=1)
        return self._read(self._test, "test")

    @cached_property
    def classes(self) -> list[str]:
        return list(self.pool.counts())

    @cached_property
    def novel_classes(self) -> list[str]:
        if self.generated:
            return self.classes[2::3]
        if self._novel is None:
            return self.classes
        names = NOVEL_CLASSES[self._novel] if isinstance(self._novel, str) else self._novel
        if unknown := [name for name in names if name not in self.classes]:
            raise InputError(
                f"the novel class {unknown[0]!r} has no box in the pool; --data.novel must name its classes"
            )
        return list(names)

    @property
    def base_classes(self) -> list[str]:
        return [name for name in self.classes if name not in self.novel_classes]

    @cached_property
    def base_pool(self) -> list[Sample]:
        """The pool's images that hold a base object, with every novel box removed."""
        if not self.base_classes:
            raise InputError(
                "every class is novel, so there is nothing to train on; name the novel ones in --data.novel"
            )
        samples = [sample for sample in self._only_base(self.pool) if not sample.crowd.all()]
        self._refuse_test_images(samples)
        return samples

    def support(self, k: int, seed: int, with_base: bool = False) -> Dataset:
        """K shots of each novel class, and of each base class too if asked."""
        wanted = self.classes if with_base else self.novel_classes
        if self.shot_files is None:
            shots = sample_shots(self.pool, k, seed, wanted)
        else:
            shots = read_shot_files(self.shot_files, k, seed, wanted, self.pool, self._images)
            shots.samples = [kept for sample in shots.samples if (kept := _only(sample, wanted)).labels]
            if missing := [name for name in wanted if name not in shots.counts()]:
                shots = join_datasets([shots, sample_shots(self.pool, k, seed, missing)])
        self._refuse_test_images(shots.samples)
        return shots

    def train_dataloader(self) -> DataLoader[Any]:
        if self.episodes is not None:
            rank, count = rank_and_count()  # Lightning's own sampler would shuffle, and repeat to fill the last step
            turns = DistributedSampler[int](self.episodes, count, rank, shuffle=False, drop_last=True)
            return DataLoader(self.episodes, batch_size=None, sampler=turns, collate_fn=_unchanged)
        return DataLoader(
            self.base_pool,  # type: ignore[arg-type]
            self.batch_size,
            shuffle=True,
            num_workers=self.workers,
            collate_fn=_all_decoded,
            persistent_workers=self.workers > 0,
        )

    def val_dataloader(self) -> Batches[Any]:
        if self.episodes is not None:
            return Batches([None], 1)  # meta-training validates on its own held-out images, all at once
        return Batches(self._only_base(self.test), self.batch_size, _decoded)

    def test_dataloader(self) -> Batches[int]:
        """Indices into the test set; the stage decodes only the images that are not cached."""
        return Batches(range(len(self.test.samples)), 32)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # episodes are there already, and images are moved by the network that scales them

    def _read(self, path: str | None, option: str) -> Dataset:
        if path is None:
            raise InputError(f"no {option} annotations were given; set --data.{option}, or --data.generated 48")
        for needed in (Path(path), self._images):
            if needed and not needed.exists():
                raise InputError(f"{needed} is missing; data/README.md says what to download and where to put it")
        return read_dataset(Path(path), self._images, inspect=Path(path).stat().st_size < _INSPECTED_BELOW)

    def _only_base(self, dataset: Dataset) -> list[Sample]:
        base = set(self.base_classes)
        return [_only(sample, base) for sample in dataset.samples]

    @cached_property
    def _test_images(self) -> dict[int, list[Path]]:
        by_length: dict[int, list[Path]] = {}
        for sample in self.test.samples:
            if isinstance(sample.image, Path):
                by_length.setdefault(sample.image.stat().st_size, []).append(sample.image)
        return by_length

    def _refuse_test_images(self, samples: Sequence[Sample]) -> None:
        """By content, since COCO's two editions give the same photo different names."""
        for image in (sample.image for sample in samples if isinstance(sample.image, Path)):
            for twin in self._test_images.get(image.stat().st_size, ()):
                if content_digest(image) == content_digest(twin):
                    raise InputError(
                        f"{image} would be learned from, but is also the test image {twin}; use disjoint sets"
                    )


def _only(sample: Sample, classes: Sequence[str] | set[str]) -> Sample:
    return sample.select([index for index, label in enumerate(sample.labels) if label in classes])


def _decoded(sample: Sample) -> tuple[Sample, Image.Image]:
    return sample, load_image(sample.image)


def _all_decoded(samples: list[Sample]) -> list[tuple[Sample, Image.Image]]:
    return [_decoded(sample) for sample in samples]


def _unchanged(item: Any) -> Any:
    return item

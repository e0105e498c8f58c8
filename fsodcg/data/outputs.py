"""Names for what is written about each image, so that no output replaces another, or an input."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fsodcg.data.dataset import Dataset
from fsodcg.data.locating import folded, is_image, walk
from fsodcg.errors import InputError


def find_images(paths: Iterable[Path | str]) -> list[tuple[Path, Path]]:
    """Return each image in these files and folders, with a relative output path that stays unique under any suffix.

    A file is taken at its word, so that one which is missing or is no image fails alone, when it is loaded.
    """
    given = [Path(path) for path in paths]
    found: dict[Path, tuple[Path, Path]] = {}
    for path in given:
        prefix = Path(path.resolve().name if len(given) > 1 else "")
        inside = ((file, prefix / file.relative_to(path)) for file in walk(path) if is_image(file))
        for file, name in inside if path.is_dir() else [(path, Path(path.name))]:
            found.setdefault(file.parent.resolve() / file.name, (file, name))
    if not found:
        raise InputError(f"no images in {', '.join(map(str, given))}; give image files, or a folder that holds some")
    files, names = zip(*found.values(), strict=True)
    return list(zip(files, _distinct(names), strict=True))


def output_names(dataset: Dataset) -> list[Path]:
    """Return a distinct file name for each sample. One that is held in memory is named by its position."""
    return _distinct(
        Path(sample.image.name.lstrip(".") if isinstance(sample.image, Path) else f"{number:06}.png")
        for number, sample in enumerate(dataset.samples, 1)
    )


def protect(inputs: Iterable[object], outputs: Iterable[Path]) -> None:
    """Refuse outputs that would replace one of the inputs, under whatever name or link."""
    taken = {_identity(path) for path in inputs if isinstance(path, Path) and path.exists()}
    for output in outputs:
        if output.exists() and _identity(output) in taken:
            raise InputError(f"{output} is an input and would be overwritten; choose another place for the output")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _distinct(names: Iterable[Path]) -> list[Path]:
    """Number the names that clash once their case and suffix are ignored."""
    taken, distinct = set(), []
    tries: Counter[str] = Counter()
    for name in names:
        key, fresh = folded(str(name.with_suffix(""))), name
        while (stem := folded(str(fresh.with_suffix("")))) in taken:
            tries[key] += 1
            fresh = name.with_stem(f"{name.stem}-{tries[key] + 1}")
        taken.add(stem)
        distinct.append(fresh)
    return distinct

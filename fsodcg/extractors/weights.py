"""Finding pretrained weights: a folder the user names, the model hub's cache, or the hub."""

import hashlib
from pathlib import Path

from fsodcg.errors import InputError

_FILES = ["*.json", "*.txt", "*.safetensors"]


def file_revision(*files: Path) -> str:
    """A revision for weights that have none: the hash of their bytes."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"


def locate(source: str, revision: str | None, option: str) -> tuple[Path, str, str]:
    """Return the folder of a Hugging Face model, the name to remember it by, and its revision.

    A `revision` is insisted on. `option` is how the user would name a folder, for the error message.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not _is_whole(folder):
            raise InputError(f"{folder} lacks config.json or a .safetensors file; pass a model's folder to {option}")
        found = file_revision(*sorted(folder.glob("*.safetensors")))
        if revision not in (None, found):
            raise InputError(
                f"the weights in {folder} are not those that were taught on; pass the old ones to {option}"
            )
        return folder, str(folder.resolve()), found

    from huggingface_hub import snapshot_download

    for offline in (True, False):
        try:
            folder = Path(snapshot_download(source, revision=revision, allow_patterns=_FILES, local_files_only=offline))
        except Exception:  # the hub's client, its HTTP library and the disk each have errors of their own
            continue
        if _is_whole(folder):
            return folder, source, folder.name
    raise InputError(
        f"cannot get {source}: it is no folder, and the model hub did not serve it; pass its folder to {option}"
    )


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))

"""A process that dies in the middle of a write loses nothing."""

import subprocess
import sys

import pytest

from fsodcg import FewShotDetector
from fsodcg.cli import main

DYING = """
import os, pathlib, sys
from fsodcg.cli import main

write = pathlib.Path.write_bytes
def die_halfway(path, content):
    if (path.parent.name == "fsodcg") == (sys.argv[1] == "cache"):
        write(path, content[: len(content) // 2])
        os._exit(9)
    return write(path, content)

pathlib.Path.write_bytes = die_halfway
main(sys.argv[2:])
"""


@pytest.mark.parametrize("during", ["cache", "model"])
def test_a_killed_teach_keeps_the_earlier_model_and_the_next_run_is_right(during, scene_files, tmp_path):
    def teach(file, out):
        tiny = ["--extractor", "fsodcg.extractors.ColourBlobs"]
        return ["teach", str(scene_files / file), "--out", str(tmp_path / out), *tiny]

    assert main(teach("shots.json", "model")) == 0
    earlier = (tmp_path / "model").read_bytes()
    assert subprocess.run([sys.executable, "-c", DYING, during, *teach("test.json", "model")]).returncode == 9
    assert (tmp_path / "model").read_bytes() == earlier
    assert main(teach("test.json", "model")) == main(["cache", "--clear"]) == main(teach("test.json", "clean")) == 0
    image = next((scene_files / "test_images").iterdir())
    after, clean = (FewShotDetector.load(tmp_path / name).detect(image).to_list() for name in ("model", "clean"))
    assert after == clean != []

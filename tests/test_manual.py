"""Runs the manual's examples, with the real networks, in a folder that holds the files that they name."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import av
import pytest

from fsodcg.cli import main
from fsodcg.data import Dataset, write_coco
from fsodcg.data.synthetic import generate_scenes

ROOT = Path(__file__).parents[1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    samples = generate_scenes(3, classes=1).samples

    def write(file, name, part):
        named = [replace(sample, labels=(name,) * len(sample.labels)) for sample in samples[part]]
        write_coco(Dataset(named, {name: 1}), tmp_path / file)

    write("labelled/labels.json", "raccoon", slice(1))
    write("test.json", "raccoon", slice(1, 2))
    for file, name in {"foxes.json": "fox", "wrong.json": "raccoon", "breeds.json": "poodle"}.items():
        write(file, name, slice(2, 3))
    (tmp_path / "photos").mkdir()
    for number in (1, 2):
        samples[number].image.save(tmp_path / "photos" / f"{number}.jpg")
    with av.open(tmp_path / "clip.mp4", "w") as clip:
        track = clip.add_stream("mpeg4", 10, width=96, height=96)
        clip.mux([*track.encode(av.VideoFrame.from_image(samples[0].image)), *track.encode()])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    shutil.rmtree(tmp_path)  # an exported graph is large


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/growing.md", "docs/extending.md"])
def test_the_examples_run(page, folder):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    commands = 0
    for language, code in blocks:
        if file := re.match(r"# (\w+\.py)\n", code):
            (folder / file[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page, "exec"), {})
        else:
            for words in (shlex.split(line, comments=True) for line in code.splitlines()):
                if words[:1] == ["fsodcg"]:
                    assert main(words[1:]) == 0, words
                    assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()
                    commands += 1
    assert commands >= 2

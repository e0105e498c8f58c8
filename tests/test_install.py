"""The package works away from the checkout, with the real networks and the shipped prior."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    for line in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm copy"):
        run("git", *line.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_teaches_and_detects(package, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "fsodcg", source / "fsodcg")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, package(source))
    shutil.rmtree(source)
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert run(sys.executable, "-c", "import fsodcg; print(fsodcg.__file__)", **away).startswith(str(target))
    assert "Found 12 coins" in run(target / "bin" / "fsodcg", "demo", **away)
    assert (tmp_path / "demo" / "demo.png").is_file()

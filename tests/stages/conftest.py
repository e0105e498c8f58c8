import os
import subprocess
import sys
from pathlib import Path

import pytest

from fsodcg.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def stage():
    """Run `fsodcg` on a line of words, with its output under `folder`. A word that ends in .yaml is a configuration."""

    def run(line, folder, processes=1):
        words = [f"--config={ROOT / 'configs' / word}" if word.endswith(".yaml") else word for word in line.split()]
        quiet = ["--trainer.enable_progress_bar=false", "--trainer.enable_model_summary=false"]
        words[1:1] = ["--trainer.accelerator=cpu", *quiet]
        words += [f"--trainer.default_root_dir={folder}", f"--trainer.devices={processes}"]
        if processes == 1:
            return main(words)
        command = [sys.executable, "-m", "fsodcg", *words, "--trainer.strategy=ddp"]
        return subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, timeout=600).returncode

    return run

"""What the benchmarks share: the tasks, their options, and a stopwatch."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

TASKS = ("aquarium", "bccd", "neu-det", "nwpu-vhr10", "pothole", "uodd")


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--device", default="cpu")
    return parser


def shots_file(data: Path, task: str, k: int = 5, seed: int = 0) -> Path:
    return data / task / "shots" / f"{k}shot_seed{seed}.json"


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        started = now()
        work()
        times.append(now() - started)
    return statistics.median(times)

"""Tables and plots over many runs. A run is one row: a method on some data, at one K and seed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import t as student

from fsodcg.evaluation.plots import Line, Panel, plot
from fsodcg.evaluation.precision import Scores
from fsodcg.tables import Rows, format_table, read_csv, write_csv

KEYS = ("data", "method", "shots", "seed")
TIMES = ("T_prime", "t", "n", "T")
_PRINTED = ("AP", "AP50", "AP75", "bAP", "bAP50", "bAP75", "nAP", "nAP50", "nAP75")


def figures(scores: Scores, base: Sequence[str], novel: Sequence[str]) -> dict[str, float]:
    """AP over all classes, bAP over the base ones and nAP over the novel ones."""
    groups = {"": [*base, *novel], "b": base, "n": novel}
    return {prefix + name: value for prefix, names in groups.items() for name, value in scores.summary(names).items()}


def summarise(rows: Rows) -> list[dict[str, Any]]:
    """The mean over seeds, and in `*_ci` half the width of its 95% interval, by Student's t."""
    summary = []
    for (data, method, shots), group in _grouped(rows, KEYS[:3]).items():
        line = {"data": data, "method": method, "shots": shots, "seeds": len(group)}
        for column in (column for column in group[0] if column not in KEYS):
            values = np.array([row[column] for row in group], dtype=float)
            error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
            line |= {column: float(values.mean()), f"{column}_ci": float(error * student.ppf(0.975, len(values) - 1))}
        summary.append(line)
    return summary


def format_summary(summary: Rows) -> str:
    def interval(line: Any, column: str) -> str:
        spread = line[f"{column}_ci"]
        return f"{line[column]:.1f}" + ("" if math.isnan(spread) else f" ±{spread:.1f}")

    has_base = any(not math.isnan(line["bAP"]) for line in summary)  # without base classes, AP is nAP
    columns = _PRINTED if has_base else _PRINTED[:3]
    return format_table(
        [
            {key: line[key] for key in ("data", "method", "shots", "seeds")}
            | {column: interval(line, column) for column in columns}
            | {name.replace("_prime", "′"): f"{line[name]:.{6 if name == 'n' else 3}g}" for name in TIMES}
            for line in summary
        ]
    )


def average_tasks(rows: Rows) -> list[dict[str, Any]]:
    """The mean over data sets of each run that all of them have."""
    tasks = len({row["data"] for row in rows})
    return [
        {**group[0], "data": f"mean of {tasks}"}
        | {column: float(np.mean([row[column] for row in group])) for column in group[0] if column not in KEYS}
        for group in _grouped(rows, KEYS[1:]).values()
        if len(group) == tasks > 1
    ]


def write_results(results: Rows, curve: Rows, folder: Path, root: Path) -> None:
    """One method's tables and plots go in `folder`; its rows join those of other methods in `root`."""
    summary = summarise(results)
    write_csv(results, folder / "results.csv")
    write_csv(summary, folder / "summary.csv")
    plot_shots(summary, folder / "ap_by_shots.png")
    if curve:
        write_csv(curve, folder / "curves.csv")
        plot_curves({curve[0]["method"]: curve}, folder)
    together = summarise(merge_results(results, root / "results.csv"))
    write_csv(together, root / "summary.csv")
    plot_shots(together, root / "ap_by_shots.png")


def merge_results(rows: Rows, path: Path) -> list[Any]:
    """Add rows to a results file, in place of earlier runs of the same method on the same data at the same K."""
    redone = _grouped(rows, KEYS[:3])
    kept = [
        row for row in (read_csv(path) if path.is_file() else []) if tuple(row[key] for key in KEYS[:3]) not in redone
    ]
    write_csv([*kept, *rows], path)
    return [*kept, *rows]


def plot_shots(summary: Rows, path: Path) -> None:
    """AP against K."""
    groups = {
        " ".join(key): sorted(group, key=lambda line: line["shots"])
        for key, group in _grouped(summary, KEYS[:2]).items()
    }
    ticks = sorted({line["shots"] for line in summary})

    def panel(column: str) -> Panel:
        keys = ("shots", column, f"{column}_ci")
        lines = {name: Line(*([line[key] for line in group] for key in keys)) for name, group in groups.items()}
        return Panel("shots a class, K", column, lines, x_scale="log", ticks=ticks)

    has_base = any(not math.isnan(line["bAP"]) for line in summary)
    plot(path, *map(panel, ("AP", "bAP", "nAP") if has_base else ("AP",)))


def plot_curves(curves: dict[str, Rows], folder: Path) -> None:
    """bAP and nAP against solver step, and loss against time, for each named run."""

    def lines(x: str, y: str) -> dict[str, Line]:
        return {name: Line([row[x] for row in rows], [row[y] for row in rows]) for name, rows in curves.items()}

    scored = [column for column in ("bAP", "nAP") if any(not math.isnan(rows[0][column]) for rows in curves.values())]
    if scored:
        plot(folder / "ap_by_step.png", *(Panel("solver step", y, lines("step", y), x_scale="symlog") for y in scored))
    plot(folder / "loss_by_time.png", Panel("seconds", "loss", lines("seconds", "loss")))


def _grouped(rows: Rows, keys: Sequence[str]) -> dict[tuple[Any, ...], list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return dict(groups)

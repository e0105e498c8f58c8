"""Line plots, drawn without a screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from fsodcg.evaluation.drawing import font_files
from fsodcg.files import replacing
from fsodcg.tables import printable

_MOST_NAMED = 24  # a longer legend would hide the plot


@dataclass(frozen=True)
class Line:
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] | None = None  # half the height of each error bar


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    lines: Mapping[str, Line]
    title: str = ""
    x_scale: str = "linear"
    y_scale: str = "linear"
    ticks: Sequence[float] | None = None


def plot(path: Path, *panels: Panel) -> None:
    """Save the panels side by side. Names are drawn as typed, never as mathematics."""
    with matplotlib.rc_context({"font.family": _families(), "text.parse_math": False}):
        figure = Figure(figsize=(6 * len(panels), 4.2), layout="constrained")
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            drawn = [
                axes.errorbar(
                    line.x, line.y, line.spread, capsize=3, markersize=4,
                    marker="o" if len(line.x) < 40 else "", linestyle=("-", "--", ":")[index // 10 % 3],
                )
                for index, line in enumerate(panel.lines.values())
            ]  # fmt: skip
            axes.set(xlabel=panel.x_label, ylabel=panel.y_label, title=panel.title)
            axes.set(xscale=panel.x_scale, yscale=panel.y_scale)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
            if panel.ticks:
                axes.set_xticks(panel.ticks)
            axes.grid(alpha=0.3)
            if 0 < len(drawn) <= _MOST_NAMED:
                axes.legend(
                    drawn, map(printable, panel.lines), fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
                )
        with replacing(path) as scratch:
            figure.savefig(scratch, format="png", dpi=110)


@cache
def _families() -> list[str]:
    for file in font_files():
        font_manager.fontManager.addfont(file)
    return [font_manager.FontProperties(fname=file).get_name() for file in font_files()]

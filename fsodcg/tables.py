"""Tables for the terminal and for spreadsheets. Cells stay text: nothing in them is markup or a formula."""

import csv
import math
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fsodcg.files import replacing

Rows = Sequence[Mapping[str, Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def printable(text: str) -> str:
    """Escape control characters, which a terminal would obey."""
    return "".join(ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)


def format_table(rows: Rows, digits: int = 1) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    columns = _columns(rows)
    lines = [
        [printable(column) for column in columns],
        *([_cell(row.get(key), digits) for key in columns] for row in rows),
    ]
    widths = [max(_width(line[index]) for line in lines) for index in range(len(columns))]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return gap + cell if index else cell + gap

    return "\n".join("  ".join(padded(*pair) for pair in enumerate(line)).rstrip() for line in lines)


def write_csv(rows: Rows, path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _columns(rows))
        writer.writeheader()
        writer.writerows({key: _guarded(value) for key, value in row.items()} for row in rows)


def read_csv(path: Path) -> list[dict[str, Any]]:
    """The inverse of `write_csv`: figures come back as numbers."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [{key: _parsed(value) for key, value in row.items()} for row in csv.DictReader(file)]


def _columns(rows: Rows) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _cell(value: Any, digits: int) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.{digits}f}" if isinstance(value, float) else printable(str(value))


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(letter) in "WF" else not unicodedata.combining(letter) for letter in text
    )


def _guarded(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from reading a name as a formula or a number."""
    if isinstance(value, str) and (value.startswith(_FORMULA_STARTS) or (value and _parsed(value) != value)):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value


def _parsed(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text.removeprefix("'") if text else math.nan

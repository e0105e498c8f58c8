"""Commands that only print: `info`, `cache` and `table`."""

import json
import math
from pathlib import Path

from fsodcg.bank.folder import cache_folder, cache_limit, trim
from fsodcg.errors import InputError
from fsodcg.storage.header import read_header, summarise
from fsodcg.tables import format_table, printable, read_csv


def info(model: Path, as_json: bool) -> None:
    summary = summarise(read_header(model))
    if as_json:
        print(json.dumps(summary, ensure_ascii=False))
        return
    print(f"Format version: {summary['format_version']}")
    for role in ("extractor", "base"):
        if spec := summary[role]:
            settings = {key: value for key, value in spec["settings"].items() if key != "classes"}
            print(printable(f"{role.capitalize()}: {spec['name']} {json.dumps(settings, ensure_ascii=False)}"))
    print(printable(f"Base classes ({len(summary['base_classes'])}): {', '.join(summary['base_classes'])}"))
    taught = [{"taught class": name, **facts} for name, facts in summary["classes"].items()]
    print(f"\n{format_table(taught)}" if taught else "No class is taught.")


def cache(clear: bool) -> None:
    used = trim(cache_folder(), 0 if clear else math.inf)
    print(f"{cache_folder()}: {used / 1e9:.2f} of {cache_limit() / 1e9:g} GB")


def table(results: Path) -> None:
    from fsodcg.evaluation import runs

    rows = read_csv(results)
    if not rows or not {*runs.KEYS, *runs.TIMES, "AP"} <= set(rows[0]):
        raise InputError(f"{results} holds no runs; give a results.csv that `fsodcg test` wrote")
    print(runs.format_summary(runs.summarise([*rows, *runs.average_tasks(rows)])))

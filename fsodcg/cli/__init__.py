"""The `fsodcg` command. Each subcommand imports what it needs when it runs, so the light ones start at once."""

import importlib
import io
import sys
from collections.abc import Sequence

from fsodcg.cli.parser import STAGES, build_parser
from fsodcg.errors import InputError
from fsodcg.tables import printable


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not crash a terminal that lacks its script
    try:
        if arguments and arguments[0] in STAGES:
            from fsodcg.cli.lightning import run

            return run(arguments)
        options = vars(build_parser().parse_args(arguments))
        module, function = options.pop("run").split(".")
        return getattr(importlib.import_module(f"fsodcg.cli.{module}"), function)(**options) or 0
    except InputError as error:
        complain(str(error))
    except BrokenPipeError:
        pass
    except OSError as error:
        place = f"{error.filename2 or error.filename}: " if error.filename else ""
        complain(f"{place}{error.strerror or error}; check the path, its permissions and the free space")
    except KeyboardInterrupt:
        return 130
    return 1


def complain(message: str) -> None:
    print(f"fsodcg: {printable(message)}", file=sys.stderr)

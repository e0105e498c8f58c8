import json
import subprocess
import sys

import pytest

from fsodcg.cli.check import check
from fsodcg.errors import InputError


@pytest.fixture
def data(files):
    for name in ("x/a", "y/a", "y/b"):
        files.image(f"{name}.jpg")
    files.voc("x/a.xml", [("$5 [red] 浣熊", 1, 2, 30, 40)])
    files.voc("y/a.xml", [("cat", 1, 2, 30, 40)], extra="<difficult>1</difficult>")
    files.voc("y/b.xml", [])
    return files.root


def test_report_and_pictures(data, tmp_path, capsys):
    assert check(data, None, True, tmp_path) == 0
    report = json.loads(capsys.readouterr().out)
    assert "difficult" in report.pop("problems")[-1]
    assert report == {"images": 3, "boxes": 2, "classes": {"$5 [red] 浣熊": 1, "cat": 1}}
    assert len(list(tmp_path.glob("*.jpg"))) == 3
    check(data, None, False, None)
    assert "1  $5 [red] 浣熊\n" in capsys.readouterr().out


def test_pictures_never_replace_inputs(data):
    with pytest.raises(InputError, match="is an input"):
        check(data, None, False, data / "y" / ".." / "x")


def test_nothing_heavy_is_imported():
    code = "import sys, fsodcg.cli.check; print(*{'torch', 'matplotlib', 'av'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
